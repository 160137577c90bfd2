-- expect: anomaly
-- Only the first iteration reads the rate, so the iterations are one operation.
CREATE TABLE rates (rate int);
CREATE TABLE invoices (id int PRIMARY KEY, total int);
INSERT INTO rates VALUES (1);
INSERT INTO invoices VALUES (1), (2);
CREATE PROCEDURE price_invoices() LANGUAGE plpgsql AS $$
DECLARE invoice int; cached_rate int;
BEGIN
  LOOP
    SELECT id INTO invoice FROM invoices WHERE total IS NULL ORDER BY id LIMIT 1;
    EXIT WHEN NOT FOUND;
    IF cached_rate IS NULL THEN SELECT rate INTO cached_rate FROM rates FOR SHARE; END IF;
    UPDATE invoices SET total = cached_rate WHERE id = invoice;
    COMMIT;
  END LOOP;
END $$;
-- @actor billing
CALL price_invoices();
-- @actor admin
BEGIN;
UPDATE rates SET rate = 2;
UPDATE invoices SET total = 2 WHERE total IS NOT NULL;
COMMIT;
