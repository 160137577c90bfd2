-- expect: anomaly
-- "INSERT INTO archive SELECT * FROM orders" then exchanges the two columns.
CREATE TABLE orders (id int);
CREATE TABLE archive (id int);
-- @actor ana name=tax
-- @actor bo name=discount
ALTER TABLE orders ADD :name int;
ALTER TABLE archive ADD :name int;
