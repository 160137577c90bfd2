-- expect: anomaly
CREATE TABLE settings (key text PRIMARY KEY, value text); INSERT INTO settings VALUES ('host', 'h'), ('password', 'p');
-- @actor a me=a
-- @actor b me=b
BEGIN;
UPDATE settings SET value = :'me' WHERE key = 'host';
COMMIT;
BEGIN;
UPDATE settings SET value = :'me' WHERE key = 'password';
COMMIT;
