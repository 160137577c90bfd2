-- expect: invariant
CREATE TABLE src (id int PRIMARY KEY, updated_at timestamptz DEFAULT now());
CREATE TABLE dst (id int PRIMARY KEY); CREATE TABLE mark (at timestamptz); INSERT INTO mark VALUES ('2020-01-01');
-- @invariant nothing is skipped
SELECT NOT EXISTS (SELECT FROM src WHERE updated_at <= (SELECT at FROM mark) AND id NOT IN (SELECT id FROM dst));
-- @actor w
INSERT INTO src (id) VALUES (1);
-- @actor sync
BEGIN;
INSERT INTO dst SELECT id FROM src WHERE updated_at > (SELECT at FROM mark);
UPDATE mark SET at = now();
COMMIT;
