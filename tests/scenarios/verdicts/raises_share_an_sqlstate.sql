-- expect: error
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE FUNCTION w() RETURNS void LANGUAGE plpgsql AS $$ DECLARE b int; BEGIN
SELECT bal INTO b FROM acc WHERE id=1;
IF b < 80 THEN RAISE EXCEPTION 'insufficient funds' USING ERRCODE='check_violation'; END IF;
UPDATE acc SET bal=bal-80 WHERE id=1 RETURNING bal INTO b;
IF b < 0 THEN RAISE EXCEPTION 'BUG: ledger corrupt' USING ERRCODE='check_violation'; END IF;
END $$;
-- @actor a
-- @actor b
SELECT w();
