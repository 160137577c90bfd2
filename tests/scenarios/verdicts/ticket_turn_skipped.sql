-- expect: anomaly
CREATE SEQUENCE tickets;
CREATE TABLE turn (id int PRIMARY KEY, served bigint);
INSERT INTO turn VALUES (1, 0);

-- @actor a
-- @actor b
SELECT nextval('tickets') AS ticket \gset
UPDATE turn SET served = :ticket WHERE id = 1 AND served = :ticket - 1;
