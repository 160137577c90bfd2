-- expect: deadlock table_lock
CREATE TABLE items (id int PRIMARY KEY, stock int);
INSERT INTO items VALUES (1, NULL);
-- @actor migration
BEGIN;
UPDATE items SET stock = 0 WHERE stock IS NULL;
ALTER TABLE items ALTER stock SET NOT NULL;
COMMIT;
-- @actor shop
UPDATE items SET stock = 7 WHERE id = 1;
