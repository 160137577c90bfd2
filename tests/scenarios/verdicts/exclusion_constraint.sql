-- expect: deadlock
CREATE TABLE bookings (during int4range, EXCLUDE USING gist (during WITH &&));
-- @actor a first=[1,3) second=[5,7)
-- @actor b first=[6,8) second=[2,4)
BEGIN;
INSERT INTO bookings VALUES (:'first');
INSERT INTO bookings VALUES (:'second');
COMMIT;
