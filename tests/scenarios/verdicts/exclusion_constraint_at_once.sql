-- expect: deadlock exclusion_constraint
CREATE TABLE bookings (hours int4range, EXCLUDE USING gist (hours WITH &&));
-- @allow 23P01
-- @actor a
-- @actor b
INSERT INTO bookings VALUES ('[9,11)');
