-- expect: deadlock exclusion_constraint
CREATE TABLE r (during int4range, EXCLUDE USING gist (during WITH &&));
-- @actor a
-- @actor b
INSERT INTO r VALUES ('[1,5)');
