-- expect: deadlock
CREATE ROLE column_writer;
CREATE TABLE acc (id int PRIMARY KEY, bal int, secret text); INSERT INTO acc VALUES (1,1),(2,1);
GRANT SELECT (id, bal), INSERT (id,bal), UPDATE (bal) ON acc TO column_writer;
-- @actor a v=2 x=1 y=2
-- @actor b v=3 x=2 y=1
SET ROLE column_writer;
INSERT INTO acc (id,bal) VALUES (:x,:v),(:y,:v) ON CONFLICT (id) DO UPDATE SET bal = excluded.bal WHERE acc.bal < excluded.bal;
