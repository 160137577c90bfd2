-- The foreign key makes each insert lock the order FOR KEY SHARE, which blocks the other's FOR UPDATE.
CREATE TABLE orders (id int PRIMARY KEY, total int NOT NULL);
CREATE TABLE order_lines (order_id int NOT NULL REFERENCES orders, item text, price int NOT NULL);
INSERT INTO orders VALUES (1, 0);

-- @invariant the total is the sum of the lines
SELECT total = (SELECT coalesce(sum(price), 0) FROM order_lines) FROM orders;

-- @actor ana item=tea price=3
-- @actor bo item=cake price=5
BEGIN;
INSERT INTO order_lines VALUES (1, :'item', :price);
SELECT total FROM orders WHERE id = 1 FOR UPDATE \gset
UPDATE orders SET total = :total + :price WHERE id = 1;
COMMIT;
