-- One advisory lock for each account, taken payer first.
CREATE TABLE transfers (payer int NOT NULL, payee int NOT NULL, amount int NOT NULL);

-- @actor ana payer=1 payee=2
-- @actor bo payer=2 payee=1
BEGIN;
SELECT pg_advisory_xact_lock(:payer);
SELECT pg_advisory_xact_lock(:payee);
INSERT INTO transfers VALUES (:payer, :payee, 10);
COMMIT;
