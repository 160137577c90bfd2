-- expect: anomaly
CREATE TABLE candidates (who text PRIMARY KEY);
CREATE TABLE leaders (who text);

-- @actor a
BEGIN;
INSERT INTO candidates VALUES ('a');
SELECT pg_advisory_xact_lock(1);
INSERT INTO leaders SELECT who FROM (SELECT who FROM candidates ORDER BY xmin::text::bigint LIMIT 1) f WHERE who = 'a';
COMMIT;

-- @actor b
BEGIN;
INSERT INTO candidates VALUES ('b');
SELECT pg_advisory_xact_lock(1);
INSERT INTO leaders SELECT who FROM (SELECT who FROM candidates ORDER BY xmin::text::bigint LIMIT 1) f WHERE who = 'b';
COMMIT;
