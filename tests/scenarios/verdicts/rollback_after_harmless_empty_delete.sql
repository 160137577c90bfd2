-- expect: anomaly
CREATE TABLE f (n int);
INSERT INTO f VALUES (1);
CREATE TABLE sent (n int);

-- @actor a
BEGIN;
DELETE FROM f WHERE n < 0;
INSERT INTO sent VALUES (1);
SELECT count(*) = 1 AS ok FROM f \gset
\if :ok
  COMMIT;
\else
  ROLLBACK;
\endif

-- @actor b
DELETE FROM f;
INSERT INTO f VALUES (1);
