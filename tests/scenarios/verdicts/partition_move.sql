-- expect: error
CREATE TYPE st AS ENUM ('open', 'closed');
CREATE TABLE tickets (id int, state st, n int, PRIMARY KEY (id, state)) PARTITION BY LIST (state);
CREATE TABLE t_open PARTITION OF tickets FOR VALUES IN ('open');
CREATE TABLE t_closed PARTITION OF tickets FOR VALUES IN ('closed');
INSERT INTO tickets VALUES (1, 'open', 0);

-- @actor a
UPDATE tickets SET state = 'closed' WHERE id = 1;
-- @actor b
UPDATE tickets SET n = n + 1 WHERE id = 1;
