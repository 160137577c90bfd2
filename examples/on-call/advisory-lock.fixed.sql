-- Both take one advisory lock before they count. At READ COMMITTED the count then sees the other's commit.
CREATE TABLE shifts (doctor text PRIMARY KEY, on_call boolean NOT NULL);
INSERT INTO shifts VALUES ('ana', true), ('bo', true);

-- @invariant someone is on call
SELECT count(*) >= 1 FROM shifts WHERE on_call;

-- @actor ana doctor=ana
-- @actor bo doctor=bo
BEGIN;
SELECT pg_advisory_xact_lock(1);
SELECT count(*) > 1 AS may_leave FROM shifts WHERE on_call \gset
\if :may_leave
  UPDATE shifts SET on_call = false WHERE doctor = :'doctor';
\endif
COMMIT;
