-- expect: anomaly
-- Each SELECT spells its table with a Unicode escape, so the read cannot be inferred from the SQL text.
CREATE TABLE t (v int);
CREATE TABLE u (v int);
-- @actor a
INSERT INTO t SELECT count(*) FROM U&"\0075";
-- @actor b
INSERT INTO u SELECT count(*) FROM U&"\0074";
