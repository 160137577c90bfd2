-- expect: anomaly
-- The query of the loop has no parameter, and still differs in each iteration.
CREATE TABLE accounts (tenant int, balance int);
INSERT INTO accounts SELECT g, 100 FROM generate_series(1, 16) g;
CREATE TABLE reports (total int);
CREATE VIEW own_accounts AS SELECT * FROM accounts WHERE tenant = current_setting('app.tenant')::int;
CREATE FUNCTION sum_tenants() RETURNS int LANGUAGE plpgsql AS $$ DECLARE r int; t int := 0; BEGIN FOR m IN 1..16 LOOP PERFORM set_config('app.tenant', m::text, true); SELECT sum(balance) INTO r FROM own_accounts; t := t + r; END LOOP; RETURN t; END $$;
-- @actor a
BEGIN;
INSERT INTO reports VALUES (sum_tenants());
COMMIT;
-- @actor b
UPDATE accounts SET balance = balance + CASE tenant WHEN 13 THEN -10 ELSE 10 END WHERE tenant IN (13, 14);
