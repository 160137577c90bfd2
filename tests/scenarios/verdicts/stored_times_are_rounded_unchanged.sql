-- expect: pass
-- A later time than the stored one would be out of range.
CREATE TABLE events (at timestamptz);
INSERT INTO events VALUES ('294276-12-31 00:00');
CREATE TABLE log (month timestamptz, at timestamptz DEFAULT now());
-- @actor a
-- @actor b
INSERT INTO log SELECT date_trunc('month', at) FROM events;
-- @invariant both statements succeed
SELECT count(*) = 2 FROM log;
