-- expect: anomaly
CREATE TABLE src (n int);
INSERT INTO src VALUES (1);
CREATE TABLE total (n int);
INSERT INTO total VALUES (0);

-- @actor a
CREATE TEMP TABLE seen (n int);
BEGIN;
INSERT INTO seen SELECT n FROM src;
UPDATE total SET n = (SELECT max(n) FROM seen);
COMMIT;
BEGIN;
INSERT INTO seen SELECT n FROM src;
UPDATE total SET n = (SELECT max(n) FROM seen);
COMMIT;

-- @actor b
BEGIN;
LOCK src;
UPDATE src SET n = 1 - (SELECT n FROM total);
UPDATE total SET n = 0;
COMMIT;
