-- expect: error
CREATE TABLE sessions (id int PRIMARY KEY, usr text NOT NULL);
INSERT INTO sessions VALUES (1,'ana');
CREATE TABLE visits (usr text NOT NULL);
CREATE FUNCTION visit(p int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE u text;
BEGIN
  IF EXISTS (SELECT 1 FROM sessions WHERE id = p) THEN
    SELECT usr INTO u FROM sessions WHERE id = p;
    INSERT INTO visits VALUES (u);
  END IF;
END $$;
-- @actor a
SELECT visit(1);
-- @actor b
DELETE FROM sessions WHERE id = 1;
