-- expect: anomaly
CREATE TABLE s (slug text PRIMARY KEY, post int);

-- @actor a
-- @actor b
SELECT count(*) = 0 AS missing FROM s WHERE post = 1 \gset
\if :missing
  INSERT INTO s VALUES ('p', 1);
  \if :ERROR
    INSERT INTO s VALUES ('p-2', 1);
  \endif
\endif
