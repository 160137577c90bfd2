-- expect: error
CREATE TABLE prices (id int PRIMARY KEY, price int, valid tstzrange); INSERT INTO prices VALUES (1, 0, tstzrange('2020-01-01', NULL));
CREATE TABLE history (id int, price int, valid tstzrange);
CREATE FUNCTION ver() RETURNS trigger LANGUAGE plpgsql AS $$DECLARE t timestamptz := now(); BEGIN
INSERT INTO history VALUES (OLD.id, OLD.price, tstzrange(lower(OLD.valid), t)); NEW.valid = tstzrange(t, NULL); RETURN NEW; END$$;
CREATE TRIGGER ver BEFORE UPDATE ON prices FOR EACH ROW EXECUTE FUNCTION ver();
-- @actor a
-- @actor b
UPDATE prices SET price = price + 1 WHERE id = 1;
