-- expect: anomaly
CREATE TABLE s (id int PRIMARY KEY, free int[]);
INSERT INTO s VALUES (1, '{7}');
CREATE TABLE log (who text, value text);

-- @actor a me=a
-- @actor b me=b
SELECT 7 = ANY (free) AS ok FROM s WHERE id = 1 \gset
\if :ok
  UPDATE s SET free = array_remove(free, 7) WHERE id = 1 AND 7 = ANY (free);
\else
  INSERT INTO log VALUES (:'me', 'waitlist');
\endif
