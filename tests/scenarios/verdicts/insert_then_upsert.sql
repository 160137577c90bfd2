-- expect: deadlock
CREATE TABLE wallet (id int PRIMARY KEY, bal int NOT NULL);
CREATE FUNCTION refer(f int, t int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO wallet VALUES (f, 0) ON CONFLICT DO NOTHING;
  INSERT INTO wallet VALUES (t, 10) ON CONFLICT (id) DO UPDATE SET bal = wallet.bal + 10;
END $$;
-- @actor a
SELECT refer(1,2);
-- @actor b
SELECT refer(2,1);
