-- expect: deadlock
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE settings (key text, value int);
INSERT INTO settings VALUES ('limit', 1);
CREATE FUNCTION hold(ids int[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE i int;
BEGIN
  FOR i IN 1..12 LOOP
    PERFORM value FROM settings WHERE key = 'limit';
  END LOOP;
  FOREACH i IN ARRAY ids LOOP
    PERFORM FROM accounts WHERE id = i FOR UPDATE;
  END LOOP;
END
$$;

-- @actor a
SELECT hold('{1,2,3}');

-- @actor b
SELECT hold('{3,2,1}');
