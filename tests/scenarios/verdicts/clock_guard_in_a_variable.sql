-- expect: error
CREATE TABLE readings (id int PRIMARY KEY, taken timestamptz);
INSERT INTO readings VALUES (1, '2020-01-01');
CREATE FUNCTION take() RETURNS void LANGUAGE plpgsql AS $$
DECLARE latest timestamptz;
BEGIN
    SELECT taken INTO latest FROM readings WHERE id = 1 FOR UPDATE;
    IF latest > now() THEN RAISE 'time runs backwards'; END IF;
    UPDATE readings SET taken = now() WHERE id = 1;
END$$;
-- @actor a
-- @actor b
SELECT take();
