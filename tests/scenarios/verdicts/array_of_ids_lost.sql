-- expect: anomaly lost_update
CREATE TABLE carts (id int PRIMARY KEY, item_ids int[]);
CREATE TABLE items (id serial PRIMARY KEY, sku text);
INSERT INTO carts VALUES (1, '{}');
-- @actor a k=a
-- @actor b k=b
BEGIN;
INSERT INTO items (sku) VALUES (:'k') RETURNING id \gset
SELECT item_ids FROM carts WHERE id = 1  \gset
UPDATE carts SET item_ids = :'item_ids'::int[] || :id WHERE id = 1;
COMMIT;
