-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE TABLE log (who text, value text);
CREATE TABLE names (name text PRIMARY KEY);
INSERT INTO names VALUES ('a');

-- @actor a
SELECT count(*) > 0 AS ok FROM tags \gset
\if :ok
  INSERT INTO log VALUES ('a', 'tagged');
\endif
INSERT INTO names VALUES ('a');

-- @actor b
DELETE FROM tags;
INSERT INTO tags VALUES (1, 'new');
