-- expect: deadlock row_order
CREATE TABLE person (id int PRIMARY KEY, partner int, name text);
INSERT INTO person VALUES (1,2,'a'),(2,1,'b');
CREATE FUNCTION t() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM 1 FROM person WHERE id = NEW.partner FOR SHARE; RETURN NEW; END $$;
CREATE TRIGGER t BEFORE UPDATE ON person FOR EACH ROW EXECUTE FUNCTION t();
-- @retry 3
-- @allow 40001
-- @actor a id=1
-- @actor b id=2
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT name FROM person WHERE id = :id;
UPDATE person SET name = 'x' WHERE id = :id;
COMMIT;
