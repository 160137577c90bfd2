-- expect: anomaly
CREATE TABLE t (n int);
INSERT INTO t VALUES (0);

-- @actor a
DECLARE c CURSOR WITH HOLD FOR SELECT n + g AS v FROM t, generate_series(1, 2) g;
FETCH c \gset
BEGIN;
UPDATE t SET n = :v;
COMMIT;
FETCH c \gset
BEGIN;
UPDATE t SET n = :v;
COMMIT;

-- @actor b
UPDATE t SET n = n + 10;
