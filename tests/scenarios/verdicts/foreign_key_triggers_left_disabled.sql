-- expect: anomaly
CREATE TABLE orders (id int PRIMARY KEY);
CREATE TABLE items (order_id int REFERENCES orders);
-- @actor a
-- @actor b
SELECT bool_and(tgenabled = 'O') AS was_enabled FROM pg_trigger WHERE tgrelid = 'items'::regclass \gset
\if :was_enabled
ALTER TABLE items DISABLE TRIGGER ALL;
\else
ALTER TABLE items ENABLE TRIGGER ALL;
\endif
