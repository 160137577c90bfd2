-- The batch works in chunks. Each locks its rows in key order and commits by itself.
CREATE TABLE products (id int PRIMARY KEY, price int NOT NULL, stock int NOT NULL);
INSERT INTO products VALUES (3, 30, 9), (4, 40, 9), (1, 10, 9), (2, 20, 9);

-- @actor checkout
BEGIN;
UPDATE products SET stock = stock - 1 WHERE id = 2;
UPDATE products SET stock = stock - 1 WHERE id = 3;
COMMIT;

-- @actor repricing
UPDATE products SET price = price + 1
WHERE id IN (SELECT id FROM products WHERE id BETWEEN 1 AND 3 ORDER BY id FOR NO KEY UPDATE);
UPDATE products SET price = price + 1
WHERE id IN (SELECT id FROM products WHERE id BETWEEN 4 AND 6 ORDER BY id FOR NO KEY UPDATE);
