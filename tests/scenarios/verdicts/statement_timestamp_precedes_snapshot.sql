-- expect: invariant
CREATE TABLE tasks (id int PRIMARY KEY, created_at timestamptz DEFAULT clock_timestamp(), started_at timestamptz);
CREATE TABLE workers (id int);
INSERT INTO workers VALUES (1);

-- @actor a
INSERT INTO tasks (id) VALUES (1);

-- @actor b
BEGIN;
UPDATE tasks SET started_at = statement_timestamp() WHERE EXISTS (SELECT FROM workers);
COMMIT;

-- @invariant rule 1
SELECT NOT EXISTS (SELECT FROM tasks WHERE started_at < created_at);
