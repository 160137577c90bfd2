-- expect: anomaly lost_update
CREATE TABLE users (id int PRIMARY KEY, prefs jsonb);
INSERT INTO users VALUES (1, '{}');
-- @actor a k=theme
-- @actor b k=lang
BEGIN;
SELECT prefs FROM users WHERE id = 1  \gset
UPDATE users SET prefs = :'prefs'::jsonb || jsonb_build_object(:'k', 'x', 'updated_at', now()) WHERE id = 1;
COMMIT;
