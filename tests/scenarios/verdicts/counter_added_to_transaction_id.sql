-- expect: anomaly
-- The lost update is the difference between two values that contain a transaction id.
CREATE TABLE ranges (base bigint, top bigint);
INSERT INTO ranges VALUES (0, 0);
-- @actor ana
-- @actor bo
SELECT top - base AS size FROM ranges \gset
UPDATE ranges SET base = txid_current(), top = txid_current() + :size + 1;
