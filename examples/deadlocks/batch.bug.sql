-- The checkout locks in key order. The batch locks rows in their physical order, here 3, 4, 1, 2.
CREATE TABLE products (id int PRIMARY KEY, price int NOT NULL, stock int NOT NULL);
INSERT INTO products VALUES (3, 30, 9), (4, 40, 9), (1, 10, 9), (2, 20, 9);

-- @actor checkout
BEGIN;
UPDATE products SET stock = stock - 1 WHERE id = 2;
UPDATE products SET stock = stock - 1 WHERE id = 3;
COMMIT;

-- @actor repricing
UPDATE products SET price = price + 1;
