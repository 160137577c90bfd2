-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE rates (rate int);
CREATE TABLE holidays (day date);
CREATE TABLE audits (total int);
CREATE FUNCTION audit() RETURNS int LANGUAGE plpgsql AS $$
DECLARE t int;
BEGIN
  BEGIN
    FOR m IN 1..20 LOOP
      PERFORM FROM rates;
      IF m = 12 THEN
        RAISE 'no rate';
      END IF;
    END LOOP;
  EXCEPTION WHEN raise_exception THEN
    NULL;
  END;
  t := (SELECT sum(balance) FROM accounts WHERE id < 2);
  PERFORM FROM holidays;
  RETURN t + (SELECT sum(balance) FROM accounts WHERE id >= 2);
END
$$;

-- @actor a
INSERT INTO audits VALUES (audit());

-- @actor b
UPDATE accounts SET balance = balance + CASE id WHEN 1 THEN -5 ELSE 5 END WHERE id IN (1, 2);
