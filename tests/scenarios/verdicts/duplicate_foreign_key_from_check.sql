-- expect: anomaly
CREATE TABLE p (id int PRIMARY KEY);
CREATE TABLE t (p int);

-- @actor a
-- @actor b
SELECT NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = 't'::regclass) AS missing \gset
\if :missing
  ALTER TABLE t ADD FOREIGN KEY (p) REFERENCES p;
\endif
