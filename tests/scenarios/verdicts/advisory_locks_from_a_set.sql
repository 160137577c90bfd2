-- expect: deadlock advisory_lock
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
-- @actor a ids={1,2}
-- @actor b ids={2,1}
BEGIN;
SELECT pg_advisory_xact_lock(unnest(:'ids'::int[]));
UPDATE acc SET bal = bal + 1 WHERE id = 1;
COMMIT;
