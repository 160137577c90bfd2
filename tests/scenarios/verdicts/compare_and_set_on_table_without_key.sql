-- expect: pass
CREATE TABLE settings (version int, author text);
INSERT INTO settings VALUES (1, NULL);
-- @actor a me=a
-- @actor b me=b
SELECT version FROM settings \gset
UPDATE settings SET author = :'me', version = version + 1 WHERE version = :version;
