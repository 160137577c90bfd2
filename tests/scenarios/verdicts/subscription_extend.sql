-- expect: anomaly lost_update
CREATE TABLE subs (id int PRIMARY KEY, paid_until timestamptz);
INSERT INTO subs VALUES (1, '2020-01-01');
-- @actor a
-- @actor b
BEGIN;
SELECT greatest(paid_until, now()) + interval '30 days' AS until FROM subs WHERE id = 1  \gset
UPDATE subs SET paid_until = :'until' WHERE id = 1;
COMMIT;
