-- expect: invariant
CREATE TABLE leases (id int PRIMARY KEY, until timestamptz);
INSERT INTO leases VALUES (1, '-infinity');
CREATE TABLE counter (n int);
INSERT INTO counter VALUES (0);
CREATE TABLE done (who text);

-- @actor a me=a
-- @actor b me=b
UPDATE leases SET until = now() + interval '30 ms' WHERE until < now();
\if :ROW_COUNT
  SELECT n FROM counter \gset
  BEGIN;
  UPDATE counter SET n = :n + 1;
  INSERT INTO done VALUES (:'me');
  COMMIT;
\endif

-- @invariant rule 1
SELECT n = (SELECT count(*) FROM done) FROM counter;
