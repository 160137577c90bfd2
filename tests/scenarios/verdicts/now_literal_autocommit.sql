-- expect: error
CREATE TABLE tasks (created_at timestamptz DEFAULT now(), started_at timestamptz, CHECK (started_at >= created_at));
CREATE TABLE workers (id int);
INSERT INTO workers VALUES (1);

-- @actor a
INSERT INTO tasks DEFAULT VALUES;

-- @actor b
UPDATE tasks SET started_at = 'now' WHERE EXISTS (SELECT FROM workers);
