-- expect: pass
CREATE TABLE c (k text PRIMARY KEY, n int); CREATE TABLE l (id serial, who text);
-- @actor a w=a
-- @actor b w=b
BEGIN;
INSERT INTO l (who) VALUES (:'w');
UPDATE c SET n = n + 1 WHERE k = 'x';
\if :ROW_COUNT
\else
SAVEPOINT s;
INSERT INTO c VALUES ('x', 1);
\if :ERROR
ROLLBACK TO s;
UPDATE c SET n = n + 1 WHERE k = 'x';
\endif
\endif
COMMIT;
