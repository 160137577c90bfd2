-- expect: anomaly write_skew
CREATE TABLE batch (id int PRIMARY KEY, done_at timestamptz); INSERT INTO batch VALUES (1);
CREATE TABLE task (id int PRIMARY KEY, batch int REFERENCES batch, done bool); INSERT INTO task VALUES (1, 1, false), (2, 1, false);
-- @actor a t=1
-- @actor b t=2
BEGIN;

UPDATE task SET done = true WHERE id = :t;
UPDATE batch SET done_at = now() WHERE id = 1 AND NOT EXISTS (SELECT FROM task WHERE batch = 1 AND NOT done);
COMMIT;
