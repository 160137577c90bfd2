-- expect: invariant
-- The deadline is recognized by the value that the setup stores.
CREATE TABLE auctions (ends_at timestamptz);
INSERT INTO auctions VALUES (to_timestamp(extract(epoch FROM now()) + 0.7));
CREATE TABLE bids (id int);
CREATE TABLE results (bid_count int);
-- @actor a
BEGIN;
INSERT INTO bids SELECT 1 FROM auctions WHERE now() < ends_at;
COMMIT;
-- @actor b
INSERT INTO results SELECT (SELECT count(*) FROM bids) FROM auctions WHERE now() >= ends_at;
-- @invariant the result is consistent
SELECT NOT EXISTS (SELECT FROM results WHERE bid_count <> (SELECT count(*) FROM bids));
