-- expect: anomaly
CREATE EXTENSION tsm_system_rows;
CREATE TABLE t (n int);
CREATE TABLE seen (n int);

-- @actor a
SELECT count(*) > 0 AS go FROM seen \gset
\if :go
  ALTER EXTENSION tsm_system_rows ADD TABLE t;
\endif
INSERT INTO seen VALUES (1);

-- @actor b
SELECT count(*) > 0 AS go FROM seen \gset
\if :go
  ALTER EXTENSION tsm_system_rows ADD TABLE t;
\endif
INSERT INTO seen VALUES (1);
