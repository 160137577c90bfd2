-- expect: deadlock
CREATE TABLE stock (sku int PRIMARY KEY, qty int); INSERT INTO stock VALUES (1,9),(2,9);
CREATE TABLE line (ord int, sku int, left_over int); INSERT INTO line VALUES (1,1),(1,2),(2,2),(2,1);
CREATE FUNCTION reserve(p int) RETURNS int LANGUAGE sql AS 'UPDATE stock SET qty = qty - 1 WHERE sku = p RETURNING 1';
-- @actor a o=1
-- @actor b o=2
UPDATE line SET left_over = reserve(sku) WHERE ord = :o;
