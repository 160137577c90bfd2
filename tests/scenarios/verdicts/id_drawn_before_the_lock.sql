-- expect: invariant
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE TABLE ledger (id serial PRIMARY KEY, amount int, running int);
CREATE FUNCTION t() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  UPDATE acc SET bal = bal + NEW.amount WHERE id = 1 RETURNING bal INTO NEW.running; RETURN NEW; END $$;
CREATE TRIGGER t BEFORE INSERT ON ledger FOR EACH ROW EXECUTE FUNCTION t();
-- @invariant ok
SELECT (SELECT running FROM ledger ORDER BY id DESC LIMIT 1) = (SELECT bal FROM acc WHERE id = 1);
-- @actor a n=5
-- @actor b n=7
INSERT INTO ledger (amount) VALUES (:n);
