-- expect: anomaly
CREATE TABLE s (id int PRIMARY KEY, v int);
INSERT INTO s VALUES (1, 0);
CREATE TABLE charges (who text);

-- @actor a me=a
-- @actor b me=b
SELECT v FROM s WHERE id = 1 \gset
INSERT INTO charges VALUES (:'me');
BEGIN;
UPDATE s SET v = v + 1 WHERE id = 1 AND v = :v;
\if :ROW_COUNT
  COMMIT;
\else
  ROLLBACK;
\endif
