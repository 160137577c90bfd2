-- expect: invariant
CREATE TABLE ev (who text PRIMARY KEY, at numeric DEFAULT extract(epoch FROM clock_timestamp()));
-- @invariant events do not interleave
SELECT NOT ((SELECT at FROM ev WHERE who = 'a1') < (SELECT at FROM ev WHERE who = 'b1') AND (SELECT at FROM ev WHERE who = 'b1') < (SELECT at FROM ev WHERE who = 'a2'));
-- @actor a
INSERT INTO ev VALUES ('a1');
INSERT INTO ev VALUES ('a2');
-- @actor b
INSERT INTO ev VALUES ('b1');
