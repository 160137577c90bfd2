-- expect: error
CREATE TABLE workers (id int PRIMARY KEY, beat timestamptz);
CREATE TABLE results (worker int REFERENCES workers);

-- @actor a
INSERT INTO workers VALUES (1, now());
INSERT INTO results VALUES (1);

-- @actor b
DELETE FROM workers w WHERE beat < now() - interval '25 ms' AND NOT EXISTS (SELECT FROM results);
