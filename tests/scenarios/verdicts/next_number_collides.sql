-- expect: error phantom
CREATE TABLE invoices (number int PRIMARY KEY, customer text);
-- @actor a customer=ana
-- @actor b customer=bo
INSERT INTO invoices SELECT coalesce(max(number), 0) + 1, :'customer' FROM invoices;
