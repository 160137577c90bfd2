-- expect: invariant
-- One code in a million is the one that the other actor inserts.
CREATE TABLE coupons (code int);
INSERT INTO coupons SELECT generate_series(100001, 100010);
-- @actor generator
INSERT INTO coupons SELECT code FROM (SELECT 100000 + floor(random() * 900000)::int AS code) draw
WHERE NOT EXISTS (SELECT FROM coupons WHERE coupons.code = draw.code);
-- @actor admin
INSERT INTO coupons SELECT 424242 WHERE NOT EXISTS (SELECT FROM coupons WHERE code = 424242);
-- @invariant codes are unique
SELECT count(*) = count(DISTINCT code) FROM coupons;
