-- expect: invariant
CREATE TABLE t (first timestamptz, second timestamptz);
CREATE TABLE u (n int);

-- @actor a
INSERT INTO t (first) VALUES (now());
UPDATE t SET second = now();

-- @actor b
INSERT INTO u VALUES (1);

-- @invariant duration
SELECT second - first < interval '2 ms' FROM t;
