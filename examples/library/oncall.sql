CREATE TABLE shifts (doctor text PRIMARY KEY, on_call boolean NOT NULL);
INSERT INTO shifts VALUES ('ana', true), ('bo', true);

-- @invariant someone is on call
SELECT count(*) >= 1 FROM shifts WHERE on_call;
