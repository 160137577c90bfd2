-- expect: invariant
-- A transaction from before midnight resets the counter that one from after midnight has started.
CREATE TABLE quotas (day date, used int);
INSERT INTO quotas VALUES (CURRENT_DATE, 0);
CREATE TABLE uses (day date DEFAULT CURRENT_DATE);
-- @actor ana
-- @actor bo
BEGIN;
UPDATE quotas SET used = CASE WHEN day = CURRENT_DATE THEN used + 1 ELSE 1 END, day = CURRENT_DATE;
INSERT INTO uses DEFAULT VALUES;
COMMIT;
-- @invariant the counter is that of the latest day
SELECT day = (SELECT max(day) FROM uses) FROM quotas;
