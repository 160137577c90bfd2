-- expect: invariant
-- Only the clock links the two actors: the worker is late if the other one's sleep falls between its statements.
CREATE TABLE job (started timestamptz, finished timestamptz);
-- @invariant the job finishes within its lease
SELECT finished - started < interval '20 ms' FROM job;
-- @actor worker
INSERT INTO job VALUES (clock_timestamp());
UPDATE job SET finished = clock_timestamp();
-- @actor sleeper
SELECT pg_sleep(0.03);
