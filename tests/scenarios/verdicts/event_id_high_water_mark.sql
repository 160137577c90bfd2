-- expect: anomaly
CREATE SEQUENCE events;
CREATE TABLE totals (id int PRIMARY KEY, total int, last_event bigint);
INSERT INTO totals VALUES (1, 0, 0);

-- @actor a
-- @actor b
BEGIN;
SELECT nextval('events') AS e \gset
UPDATE totals SET total = total + 5, last_event = :e WHERE id = 1 AND last_event < :e;
COMMIT;
