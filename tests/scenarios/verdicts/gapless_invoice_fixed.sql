-- expect: pass
CREATE TABLE invoices (id serial PRIMARY KEY, tenant int, no int, who text, UNIQUE (tenant, no));
CREATE FUNCTION num() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
PERFORM pg_advisory_xact_lock(NEW.tenant);
SELECT coalesce(max(no), 0) + 1 INTO NEW.no FROM invoices WHERE tenant = NEW.tenant; RETURN NEW; END$$;
CREATE TRIGGER num BEFORE INSERT ON invoices FOR EACH ROW EXECUTE FUNCTION num();
-- @actor a w=a
-- @actor b w=b
-- @actor c w=c
INSERT INTO invoices (tenant, who) VALUES (1, :'w');
