-- expect: invariant
CREATE TABLE auctions (closes_ms bigint, winner text);
INSERT INTO auctions VALUES (extract(epoch FROM clock_timestamp()) * 1000 + 700, NULL);
CREATE TABLE bids (who text);
-- @actor a
BEGIN;
INSERT INTO bids SELECT 'a' FROM auctions WHERE extract(epoch FROM now()) * 1000 < closes_ms AND winner IS NULL;
COMMIT;
-- @actor b
BEGIN;
SELECT 1 FROM auctions FOR UPDATE;
UPDATE auctions SET winner = coalesce((SELECT max(who) FROM bids), 'nobody') WHERE extract(epoch FROM now()) * 1000 >= closes_ms;
COMMIT;
-- @invariant an auction with a bid has a winner
SELECT winner IS DISTINCT FROM 'nobody' OR NOT EXISTS (SELECT FROM bids) FROM auctions;
