-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, state text NOT NULL, worker text, priority int);
INSERT INTO jobs VALUES (1, 'new', NULL, 1), (2, 'new', NULL, 2), (3, 'new', NULL, 3);
CREATE TABLE log (who text, value text);

-- @actor a
BEGIN;
UPDATE jobs SET state = 'seen' WHERE id = 2;
COMMIT;
SELECT state = 'new' AS ok FROM jobs WHERE id = 1 \gset
\if :ok
  BEGIN;
  UPDATE jobs SET state = 'cancelled' WHERE id = 1;
  COMMIT;
\endif

-- @actor b
WITH u AS (UPDATE jobs SET state = 'paid' WHERE id = 1 AND state = 'new' RETURNING 1) INSERT INTO log SELECT 'b', 'paid' FROM u;
