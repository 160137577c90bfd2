-- SERIALIZABLE fails one transaction. Its retry counts again, and that doctor stays on call.
CREATE TABLE shifts (doctor text PRIMARY KEY, on_call boolean NOT NULL);
INSERT INTO shifts VALUES ('ana', true), ('bo', true);

-- @retry 3

-- @invariant someone is on call
SELECT count(*) >= 1 FROM shifts WHERE on_call;

-- @actor ana doctor=ana
-- @actor bo doctor=bo
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT count(*) > 1 AS may_leave FROM shifts WHERE on_call \gset
\if :may_leave
  UPDATE shifts SET on_call = false WHERE doctor = :'doctor';
\endif
COMMIT;
