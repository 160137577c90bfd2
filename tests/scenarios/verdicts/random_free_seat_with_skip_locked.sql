-- expect: pass
-- A serial order has fewer free seats, so its random values select another one.
CREATE TABLE seats (id int PRIMARY KEY, owner text);
INSERT INTO seats SELECT generate_series(1, 3);
-- @actor a me=a
-- @actor b me=b
BEGIN;
UPDATE seats SET owner = :'me' WHERE id = (SELECT id FROM seats WHERE owner IS NULL ORDER BY random() LIMIT 1 FOR UPDATE SKIP LOCKED);
COMMIT;
