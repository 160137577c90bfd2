-- expect: anomaly
CREATE TABLE docs (id int PRIMARY KEY, edits int, at timestamptz);
INSERT INTO docs VALUES (1, 0, '2020-01-01');
CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.at < OLD.at THEN
    RETURN NULL;
  END IF;
  RETURN NEW;
END
$$; CREATE TRIGGER t BEFORE UPDATE ON docs FOR EACH ROW EXECUTE FUNCTION f();

-- @actor a
-- @actor b
BEGIN;
UPDATE docs SET edits = edits + 1, at = now() WHERE id = 1;
COMMIT;
