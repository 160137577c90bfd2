-- expect: anomaly
CREATE TABLE t (id int PRIMARY KEY, asked timestamptz, answered timestamptz, is_open boolean GENERATED ALWAYS AS (asked > answered) STORED, who text);
INSERT INTO t VALUES (1, '2020-01-01', '2020-01-02');

-- @actor a
BEGIN;
UPDATE t SET asked = now(), who = 'a' WHERE id = 1;
COMMIT;

-- @actor b
UPDATE t SET answered = now(), who = 'b' WHERE id = 1;
