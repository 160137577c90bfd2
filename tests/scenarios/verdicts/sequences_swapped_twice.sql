-- expect: anomaly
-- Both migrators exchange the names, which restores them.
CREATE SEQUENCE live;
CREATE SEQUENCE staged; SELECT setval('staged', 5000);
CREATE TABLE versions (n int);
INSERT INTO versions VALUES (1);
-- @actor a
-- @actor b
SELECT n = 1 AS is_pending FROM versions \gset
\if :is_pending
BEGIN;
UPDATE versions SET n = 2;
ALTER SEQUENCE live RENAME TO old;
ALTER SEQUENCE staged RENAME TO live;
ALTER SEQUENCE old RENAME TO staged;
COMMIT;
\endif
