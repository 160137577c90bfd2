-- expect: anomaly
CREATE ROLE r_one;
CREATE ROLE r_two;
CREATE ROLE r_three;
CREATE TABLE docs (id int);
ALTER TABLE docs OWNER TO r_one;

-- @actor a
-- @actor b
SELECT CASE tableowner WHEN 'r_one' THEN 'r_two' ELSE 'r_three' END AS next FROM pg_tables WHERE tablename = 'docs' \gset
ALTER TABLE docs OWNER TO :next;
