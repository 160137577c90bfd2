-- expect: invariant
-- The second NOWAIT fails too if it comes between the first one's error and its rollback.
CREATE TABLE left_items (id int);
CREATE TABLE right_items (id int);
CREATE TABLE results (is_done bool);
CREATE FUNCTION try_lock(own text, other text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('LOCK TABLE %I', own);
  EXECUTE format('LOCK TABLE %I NOWAIT', other);
  RETURN true;
EXCEPTION WHEN lock_not_available THEN RETURN false;
END$$;
-- @allow anomaly deadlock
-- @invariant one of them succeeds
SELECT bool_or(is_done) FROM results;
-- @actor a own=left_items other=right_items
-- @actor b own=right_items other=left_items
INSERT INTO results SELECT try_lock(:'own', :'other');
