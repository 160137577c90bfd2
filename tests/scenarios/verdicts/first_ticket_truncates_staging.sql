-- expect: anomaly
CREATE SEQUENCE s;
CREATE TABLE staging (who text);

-- @actor a me=a
-- @actor b me=b
SELECT nextval('s') = 1 AS is_first \gset
\if :is_first
  TRUNCATE staging;
\endif
INSERT INTO staging VALUES (:'me');
