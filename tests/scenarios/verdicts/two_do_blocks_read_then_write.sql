-- expect: anomaly
CREATE TABLE c (n int);
INSERT INTO c VALUES (0);
CREATE TABLE memo (who text, n int);

-- @actor a me=a
-- @actor b me=b
BEGIN;
SELECT set_config('application_name', :'me', true);
DO $$
BEGIN
INSERT INTO memo SELECT current_setting('application_name'), n FROM c FOR UPDATE;
END
$$;
COMMIT;
BEGIN;
SELECT set_config('application_name', :'me', true);
DO $$
BEGIN
UPDATE c SET n = 1 + (SELECT n FROM memo WHERE who = current_setting('application_name'));
END
$$;
COMMIT;
