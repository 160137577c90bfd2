-- expect: error
CREATE TABLE st (id int PRIMARY KEY, s text); INSERT INTO st VALUES (1,'b');
CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
CASE WHEN EXISTS (SELECT 1 FROM st WHERE id = 1 AND s = 'a') THEN NULL;
     WHEN EXISTS (SELECT 1 FROM st WHERE id = 1 AND s = 'b') THEN NULL;
END CASE; END $$;
-- @actor a
SELECT f();
-- @actor b
UPDATE st SET s = 'a' WHERE id = 1;
