-- expect: pass
CREATE TABLE stats (n int); INSERT INTO stats VALUES (0);
-- @actor a
-- @actor b
LISTEN work;
UPDATE stats SET n = n + 1;
NOTIFY mail, 'idle';
