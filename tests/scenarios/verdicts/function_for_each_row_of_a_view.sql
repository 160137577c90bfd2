-- expect: invariant
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE TABLE doc (id int PRIMARY KEY, team int); INSERT INTO doc VALUES (1,1),(2,2);
CREATE TABLE seen (n int);
CREATE FUNCTION rich(p int) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT bal >= 100 FROM acc WHERE id = p); END $$;
UPDATE acc SET bal = 0 WHERE id = 2;
CREATE VIEW v AS SELECT id, coalesce(rich(team), false) AS r FROM doc;
-- @invariant ok
SELECT n = 1 FROM seen;
-- @actor a
INSERT INTO seen SELECT count(*) FROM v WHERE r;
-- @actor b
UPDATE acc SET bal = 100 - bal;
