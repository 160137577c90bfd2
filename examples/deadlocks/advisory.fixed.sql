-- One advisory lock for each account, taken lowest key first.
CREATE TABLE transfers (payer int NOT NULL, payee int NOT NULL, amount int NOT NULL);

-- @actor ana payer=1 payee=2
-- @actor bo payer=2 payee=1
BEGIN;
SELECT pg_advisory_xact_lock(least(:payer, :payee));
SELECT pg_advisory_xact_lock(greatest(:payer, :payee));
INSERT INTO transfers VALUES (:payer, :payee, 10);
COMMIT;
