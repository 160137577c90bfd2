-- expect: invariant
-- The second NOWAIT fails too if it comes between the first one's error and its rollback.
CREATE TABLE items (id int PRIMARY KEY, n int);
CREATE TABLE results (is_done bool);
INSERT INTO items VALUES (1, 0), (2, 0);
CREATE FUNCTION try_update(own int, other int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  UPDATE items SET n = n + 1 WHERE id = own;
  PERFORM FROM items WHERE id = other FOR UPDATE NOWAIT;
  RETURN true;
EXCEPTION WHEN lock_not_available THEN RETURN false;
END$$;
-- @allow anomaly deadlock
-- @invariant one of them succeeds
SELECT bool_or(is_done) FROM results;
-- @actor a own=1 other=2
-- @actor b own=2 other=1
INSERT INTO results SELECT try_update(:own, :other);
