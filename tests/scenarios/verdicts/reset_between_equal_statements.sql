-- expect: anomaly
CREATE SCHEMA app; CREATE TABLE app.plan (n int); CREATE TABLE public.plan (n int); INSERT INTO app.plan VALUES (0); INSERT INTO public.plan VALUES (0); CREATE TABLE seen (n int);
-- @actor a
SET search_path = app;
UPDATE plan SET n = n + 1;
RESET search_path;
UPDATE plan SET n = n + 1;
-- @actor b
INSERT INTO seen SELECT x.n - y.n FROM app.plan x, public.plan y;
