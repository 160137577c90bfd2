-- expect: anomaly
CREATE TABLE d (id int PRIMARY KEY, at timestamptz);
INSERT INTO d VALUES (1, '2020-01-01');
CREATE TABLE log (who text, value text);
CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.at >= OLD.at THEN
    INSERT INTO log VALUES ('changed');
  END IF;
  RETURN NULL;
END
$$; CREATE TRIGGER t AFTER UPDATE ON d FOR EACH ROW EXECUTE FUNCTION f();

-- @actor a
-- @actor b
BEGIN;
UPDATE d SET at = now() WHERE id = 1;
COMMIT;
