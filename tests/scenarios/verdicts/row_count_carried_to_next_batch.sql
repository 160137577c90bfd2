-- expect: anomaly
CREATE TABLE members (id serial, g int); INSERT INTO members (g) VALUES (1);
CREATE TABLE sizes (n int);
INSERT INTO sizes VALUES (1);

-- @actor a
\set size 1
BEGIN;
UPDATE sizes SET n = :size;
UPDATE members SET g = 2;
\set size :ROW_COUNT
COMMIT;
BEGIN;
UPDATE sizes SET n = :size;
UPDATE members SET g = 3;
COMMIT;

-- @actor b
BEGIN;
UPDATE sizes SET n = n + 1;
INSERT INTO members (g) VALUES (3);
COMMIT;

-- @invariant rule 1
SELECT true;
