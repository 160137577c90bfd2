-- expect: invariant
-- The WHERE clause after THEN does not restrict the rows that the IF condition reads.
CREATE TABLE payments (id int PRIMARY KEY, amount int);
CREATE TABLE flags (id int PRIMARY KEY, was_empty boolean);
INSERT INTO payments VALUES (2, 0);
INSERT INTO flags VALUES (1, false);
CREATE FUNCTION flag() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF sum(amount) = 0 FROM payments THEN UPDATE flags SET was_empty = true WHERE id = 1; END IF;
END $$;
-- @invariant the flag is set
SELECT was_empty FROM flags;
-- @actor flagger
SELECT flag();
-- @actor payer
UPDATE payments SET amount = 10 WHERE id = 2;
UPDATE payments SET amount = 0 WHERE id = 2;
