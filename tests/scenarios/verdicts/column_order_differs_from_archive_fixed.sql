-- expect: pass
-- The two tables have different columns, so nothing relies on their order.
CREATE TABLE orders (id int);
CREATE TABLE refunds (order_id int);
-- @actor ana name=tax
-- @actor bo name=discount
ALTER TABLE orders ADD :name int;
ALTER TABLE refunds ADD :name int;
