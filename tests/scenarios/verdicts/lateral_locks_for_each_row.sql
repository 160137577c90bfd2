-- expect: deadlock
CREATE TABLE lots (id int PRIMARY KEY, sku text, qty int);
INSERT INTO lots VALUES (1,'x',5),(2,'y',5);
CREATE TABLE lines (ord int, pos int, sku text);
INSERT INTO lines VALUES (1,1,'x'),(1,2,'y'),(2,1,'y'),(2,2,'x');
-- @actor a o=1
-- @actor b o=2
BEGIN;
SELECT l.sku, s.id FROM lines l CROSS JOIN LATERAL (SELECT id FROM lots WHERE lots.sku = l.sku AND qty > 0 ORDER BY id LIMIT 1 FOR UPDATE) s WHERE l.ord = :o;
COMMIT;
