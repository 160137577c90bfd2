-- expect: deadlock row_order
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE FUNCTION f(s int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
CREATE TEMP TABLE batch ON COMMIT DROP AS SELECT * FROM acc ORDER BY id*s FOR UPDATE;
UPDATE acc SET bal=bal+1 WHERE id IN (SELECT id FROM batch); END $$;
-- @actor a
SELECT f(1);
-- @actor b
SELECT f(-1);
