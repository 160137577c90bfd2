-- The schema before the migration, and the statements that the application sends meanwhile.
CREATE TABLE orders (id bigserial PRIMARY KEY, customer_id bigint NOT NULL, status text);
INSERT INTO orders (customer_id, status) VALUES (1, 'new'), (2, 'new');

-- @actor report
BEGIN;
SELECT count(*) FROM orders;
COMMIT;

-- @actor payment
UPDATE orders SET status = 'paid' WHERE id = 2;
