-- expect: anomaly
-- Only the fields of a record change between the iterations.
CREATE TABLE accounts AS SELECT id, 100 AS balance FROM generate_series(1, 16) id;
CREATE TABLE reports (total int);
-- @actor transfer
UPDATE accounts SET balance = CASE id WHEN 13 THEN 90 ELSE 110 END WHERE id IN (13, 14);
-- @actor audit
DO $$
DECLARE state record; result record;
BEGIN
  SELECT 1 AS index, 0 AS total INTO state;
  WHILE state.index <= 16 LOOP
    SELECT array_agg(balance ORDER BY id) AS balances INTO result FROM accounts;
    state.total := state.total + result.balances[state.index];
    state.index := state.index + 1;
  END LOOP;
  INSERT INTO reports VALUES (state.total);
END $$;
