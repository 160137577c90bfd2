-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, state text NOT NULL, worker text, priority int);
INSERT INTO jobs VALUES (1, 'new', NULL, 1), (2, 'new', NULL, 2), (3, 'new', NULL, 3);
CREATE TABLE log (who text, value text);

-- @actor a
SELECT count(*) > 0 AS has_work FROM jobs WHERE priority < 2 \gset
\if :has_work
  UPDATE jobs SET worker = 'a' WHERE id = 1 AND state = 'new';
\else
  INSERT INTO log VALUES ('a', 'idle');
\endif

-- @actor b
UPDATE jobs SET state = 'held', priority = 9 WHERE id = 1;
