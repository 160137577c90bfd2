-- expect: anomaly
CREATE TABLE orders (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), n serial, who text);
CREATE TABLE lines (order_id uuid REFERENCES orders, sku text);
-- @actor a w=a
-- @actor b w=b
INSERT INTO orders (who) VALUES (:'w');
SELECT id FROM orders ORDER BY n DESC LIMIT 1 \gset
INSERT INTO lines VALUES (:'id', :'w');
