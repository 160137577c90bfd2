-- expect: anomaly
-- The loop sleeps and repeats one query, but does not poll.
CREATE TABLE accounts AS SELECT id, 100 AS balance FROM generate_series(1, 16) id;
CREATE TABLE reports (total int);
-- @actor transfer
UPDATE accounts SET balance = CASE id WHEN 13 THEN 90 ELSE 110 END WHERE id IN (13, 14);
-- @actor audit
DO $$
DECLARE total int := 0; balances int[];
BEGIN
  FOR i IN 1..16 LOOP
    SELECT array_agg(balance ORDER BY id) INTO balances FROM accounts;
    total := total + balances[i];
    PERFORM pg_sleep(0.001);
  END LOOP;
  INSERT INTO reports VALUES (total);
END $$;
