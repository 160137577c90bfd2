-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE rates (rate int);
INSERT INTO rates VALUES (1);
CREATE TABLE holidays (day date);
CREATE TABLE audits (total int);
CREATE FUNCTION audit() RETURNS int LANGUAGE plpgsql AS $$
DECLARE t int := 0;
BEGIN
  FOR i IN 1..2 LOOP
    FOR m IN 1..12 LOOP
      PERFORM FROM rates;
    END LOOP;
    t := t + (SELECT balance FROM accounts WHERE id = i);
    PERFORM FROM holidays;
  END LOOP;
  RETURN t;
END
$$;

-- @actor a
INSERT INTO audits VALUES (audit());

-- @actor b
UPDATE accounts SET balance = balance + CASE id WHEN 1 THEN -5 ELSE 5 END WHERE id IN (1, 2);
