-- expect: error
CREATE TABLE prices (amount int, valid_from timestamptz);
INSERT INTO prices VALUES (5, '2020-01-01');
CREATE TABLE quotes (amount int NOT NULL);
CREATE FUNCTION price() RETURNS int STABLE LANGUAGE plpgsql AS $$
BEGIN
  RETURN (SELECT amount FROM prices WHERE valid_from <= now());
END
$$;

-- @actor a
UPDATE prices SET amount = 6, valid_from = now();

-- @actor b
INSERT INTO quotes VALUES (price());
