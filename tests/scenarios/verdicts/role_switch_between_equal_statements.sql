-- expect: anomaly
CREATE ROLE r_one;
CREATE ROLE r_two;
CREATE TABLE w (who name, n int);
INSERT INTO w VALUES ('r_one', 0), ('r_two', 0);
GRANT ALL ON w TO public;
CREATE TABLE seen (n int);

-- @actor a
SELECT set_config('role', 'r_one', false);
UPDATE w SET n = n + 1 WHERE who = current_user;
SELECT set_config('role', 'r_two', false);
UPDATE w SET n = n + 1 WHERE who = current_user;

-- @actor b
INSERT INTO seen SELECT sum(n) % 2 FROM w;
