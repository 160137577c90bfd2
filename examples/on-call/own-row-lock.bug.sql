-- Each doctor locks only their own row, so neither waits for the other.
CREATE TABLE shifts (doctor text PRIMARY KEY, on_call boolean NOT NULL);
INSERT INTO shifts VALUES ('ana', true), ('bo', true);

-- @invariant someone is on call
SELECT count(*) >= 1 FROM shifts WHERE on_call;

-- @actor ana doctor=ana
-- @actor bo doctor=bo
BEGIN;
SELECT on_call FROM shifts WHERE doctor = :'doctor' FOR UPDATE;
SELECT count(*) > 1 AS may_leave FROM shifts WHERE on_call \gset
\if :may_leave
  UPDATE shifts SET on_call = false WHERE doctor = :'doctor';
\endif
COMMIT;
