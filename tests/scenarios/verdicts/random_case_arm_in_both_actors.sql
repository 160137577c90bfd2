-- expect: invariant
CREATE TABLE wins (prize text);
-- @actor a
BEGIN;
INSERT INTO wins SELECT CASE WHEN r BETWEEN 0.6 AND 0.8 AND NOT EXISTS (SELECT FROM wins WHERE prize = 'gold') THEN 'gold' ELSE 'coupon' END FROM random() r;
COMMIT;
-- @actor b
BEGIN;
INSERT INTO wins SELECT CASE WHEN r BETWEEN 0.6 AND 0.8 AND NOT EXISTS (SELECT FROM wins WHERE prize = 'gold') THEN 'gold' ELSE 'coupon' END FROM random() r;
COMMIT;
-- @invariant at most one gold prize
SELECT count(*) <= 1 FROM wins WHERE prize = 'gold';
