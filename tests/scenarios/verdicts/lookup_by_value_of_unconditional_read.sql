-- expect: anomaly
CREATE TABLE bids (amount int, is_leader bool);
INSERT INTO bids VALUES (10, false);
-- @actor a
SELECT max(amount) AS top FROM bids \gset
UPDATE bids SET is_leader = true WHERE amount = :top;
-- @actor b
UPDATE bids SET amount = 12;
