-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE TABLE log (who text, value text);

-- @actor a
SELECT count(*) > 0 AS ok FROM tags \gset
\if :ok
  INSERT INTO log VALUES ('a', 'tagged');
\endif
BEGIN;
UPDATE log SET value = 'preview';
INSERT INTO log VALUES ('a', 'preview');
ROLLBACK;

-- @actor b
DELETE FROM tags;
INSERT INTO tags VALUES (1, 'new');
