-- expect: anomaly
CREATE TABLE bids (who text, amount int);
CREATE TABLE winners (who text);

-- @actor a me=a
-- @actor b me=b
BEGIN;
INSERT INTO bids VALUES (:'me', 10);
SELECT pg_advisory_xact_lock(1);
SELECT who = :'me' AS won FROM bids ORDER BY amount DESC LIMIT 1 \gset
\if :won
  INSERT INTO winners VALUES (:'me');
\endif
COMMIT;
