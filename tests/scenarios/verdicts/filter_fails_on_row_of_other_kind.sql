-- expect: error
CREATE TABLE stats (kind int, hits int, total int);
INSERT INTO stats VALUES (1, 1, 1), (99, 1, 1);
CREATE TABLE log (who text, value text);

-- @actor a
INSERT INTO log SELECT 'a', count(*) FROM stats WHERE hits / total > 0 AND kind IN (1, 2, 3, 4, 5, 6, 7, 8);

-- @actor b
UPDATE stats SET total = 0 WHERE kind = 99;
UPDATE stats SET total = 5 WHERE kind = 99;
