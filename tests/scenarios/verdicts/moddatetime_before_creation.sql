-- expect: error
CREATE EXTENSION moddatetime;
CREATE TABLE notes (id int PRIMARY KEY, body text, created_at timestamptz DEFAULT now(), updated_at timestamptz, CHECK (updated_at >= created_at));
CREATE TRIGGER touch BEFORE UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION moddatetime(updated_at);

-- @actor a
INSERT INTO notes (id) VALUES (1);

-- @actor b
BEGIN;
UPDATE notes SET body = 'x' WHERE id = 1;
COMMIT;
