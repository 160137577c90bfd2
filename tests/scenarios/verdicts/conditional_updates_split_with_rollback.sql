-- expect: anomaly
CREATE TABLE rooms (who text);
CREATE TABLE flights (who text);
INSERT INTO rooms VALUES (NULL);
INSERT INTO flights VALUES (NULL);

-- @actor a me=a
-- @actor b me=b
BEGIN;
UPDATE rooms SET who = :'me' WHERE who IS NULL;
\if :ROW_COUNT
  COMMIT;
\else
  ROLLBACK;
\endif
BEGIN;
UPDATE flights SET who = :'me' WHERE who IS NULL;
\if :ROW_COUNT
  COMMIT;
\else
  ROLLBACK;
\endif
