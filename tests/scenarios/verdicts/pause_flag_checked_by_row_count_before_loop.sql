-- expect: anomaly
CREATE TABLE paused (n int);
CREATE TABLE sent (n int);

-- @actor a
SELECT FROM paused;
\if :ROW_COUNT
\else
  BEGIN;
  INSERT INTO sent VALUES (1);
  COMMIT;
  BEGIN;
  INSERT INTO sent VALUES (2);
  COMMIT;
\endif

-- @actor b
BEGIN;
LOCK sent;
INSERT INTO paused SELECT 1 FROM sent HAVING count(*) > 0;
DELETE FROM sent;
COMMIT;
