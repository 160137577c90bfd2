CREATE TABLE account (id int PRIMARY KEY, region text, balance int);
INSERT INTO account VALUES (1, 'north', 100), (2, 'south', 100), (3, 'west', 100);
CREATE FUNCTION transfer(source int, target int, amount int) RETURNS bool LANGUAGE plpgsql AS $$ DECLARE funds int; BEGIN

SELECT balance INTO funds FROM account WHERE id = source;
IF funds < amount THEN RETURN false; END IF;
UPDATE account SET balance = balance - amount WHERE id = source;
UPDATE account SET balance = balance + amount WHERE id = target;
RETURN true; END $$;
-- @actor a0
SELECT transfer(1, 2, 60);
-- @actor a1
SELECT transfer(2, 3, 60);
-- @actor a2
SELECT transfer(3, 1, 60);
