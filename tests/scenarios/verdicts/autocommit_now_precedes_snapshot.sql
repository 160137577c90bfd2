-- expect: error
CREATE TABLE tasks (id int PRIMARY KEY, created_at timestamptz DEFAULT now(), started_at timestamptz, CHECK (started_at >= created_at));
CREATE TABLE workers (id int);
INSERT INTO workers VALUES (1);

-- @actor a
INSERT INTO tasks (id) VALUES (1);

-- @actor b
UPDATE tasks SET started_at = now() WHERE EXISTS (SELECT FROM workers);
