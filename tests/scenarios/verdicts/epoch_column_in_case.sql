-- expect: anomaly
CREATE TABLE beats (id int PRIMARY KEY, at_us bigint, state text);
INSERT INTO beats VALUES (1, 0);

-- @actor a
UPDATE beats SET at_us = extract(epoch FROM now()) * 1e6 WHERE id = 1;

-- @actor b
BEGIN;
UPDATE beats SET state = CASE WHEN at_us > extract(epoch FROM now()) * 1e6 THEN 'clock skew' ELSE 'ok' END WHERE id = 1;
COMMIT;
