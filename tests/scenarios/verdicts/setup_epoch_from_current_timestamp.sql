-- expect: invariant
-- CURRENT_TIMESTAMP calls no function, and the deadline is stored as a number.
CREATE TABLE auctions (ends_at_ms numeric);
INSERT INTO auctions VALUES (extract(epoch FROM CURRENT_TIMESTAMP) * 1000 + 700);
CREATE TABLE bids (id int);
CREATE TABLE results (bid_count int);
-- @actor a
BEGIN;
INSERT INTO bids SELECT 1 FROM auctions WHERE extract(epoch FROM now()) * 1000 < ends_at_ms;
COMMIT;
-- @actor b
INSERT INTO results SELECT (SELECT count(*) FROM bids) FROM auctions WHERE extract(epoch FROM now()) * 1000 >= ends_at_ms;
-- @invariant the result is consistent
SELECT NOT EXISTS (SELECT FROM results WHERE bid_count <> (SELECT count(*) FROM bids));
