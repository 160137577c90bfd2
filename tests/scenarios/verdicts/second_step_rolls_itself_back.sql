-- expect: anomaly
CREATE TABLE rooms (who text);
CREATE TABLE flights (who text);

-- @actor a me=a
-- @actor b me=b
BEGIN;
LOCK rooms;
INSERT INTO rooms VALUES (:'me');
SELECT count(*) = 1 AS ok FROM rooms \gset
\if :ok
  COMMIT;
\else
  ROLLBACK;
\endif
BEGIN;
LOCK flights;
INSERT INTO flights VALUES (:'me');
SELECT count(*) = 1 AS ok FROM flights \gset
\if :ok
  COMMIT;
\else
  ROLLBACK;
\endif
