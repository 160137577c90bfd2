-- expect: anomaly
CREATE TABLE log (who text, value text);
CREATE TABLE holds (n int); CREATE TABLE plans (name text); INSERT INTO plans VALUES ('pro');
-- @actor a
UPDATE holds SET n = n + 1;
\if :ROW_COUNT
\else
SELECT EXISTS (SELECT FROM plans) AS subscribed \gset
\if :subscribed
INSERT INTO log VALUES ('a', 'invoice');
\endif
\endif
-- @actor b
DELETE FROM plans;
INSERT INTO plans VALUES ('pro');
