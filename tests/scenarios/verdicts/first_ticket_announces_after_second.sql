-- expect: anomaly
CREATE SEQUENCE s;
CREATE TABLE room (id int PRIMARY KEY, n int);
INSERT INTO room VALUES (1, 0);

-- @actor a
-- @actor b
SELECT nextval('s') AS t \gset
WITH u AS (UPDATE room SET n = n + 1 WHERE id = 1 RETURNING n) SELECT pg_notify('mail', CASE WHEN :t = 1 AND n > 1 THEN 'host is late' ELSE 'ok' END) FROM u;
