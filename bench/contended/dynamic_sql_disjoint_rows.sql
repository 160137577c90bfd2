CREATE TABLE account (id int PRIMARY KEY, region text, balance int);
INSERT INTO account VALUES (1, 'north', 100), (2, 'south', 100), (3, 'west', 100);
CREATE FUNCTION add_interest(name text) RETURNS void LANGUAGE plpgsql AS $$ DECLARE total int; BEGIN
EXECUTE format('SELECT sum(balance) FROM account WHERE region LIKE %L', name) INTO total;
EXECUTE format('UPDATE account SET balance = balance + %s WHERE region LIKE %L', total / 10, name); END $$;
-- @actor a0
SELECT add_interest('n%');
-- @actor a1
SELECT add_interest('s%');
-- @actor a2
SELECT add_interest('w%');
