-- expect: invariant
CREATE SEQUENCE s; CREATE TABLE blocks (hi bigint);
CREATE FUNCTION reserve() RETURNS bigint LANGUAGE plpgsql AS $$DECLARE v bigint; BEGIN v := nextval('s'); PERFORM setval('s', v + 99); RETURN v; END$$;
-- @invariant blocks do not overlap
SELECT max(hi) - min(hi) >= 100 FROM blocks;
-- @actor a
-- @actor b
INSERT INTO blocks SELECT reserve();
