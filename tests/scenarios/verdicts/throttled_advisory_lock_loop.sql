-- expect: deadlock
CREATE FUNCTION hold(ids int[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE i int;
BEGIN
  FOREACH i IN ARRAY ids LOOP
    PERFORM pg_advisory_xact_lock(i);
    PERFORM pg_sleep(0.0001);
  END LOOP;
END
$$;

-- @actor a
SELECT hold('{11,12,13,14,15,1,2,3}');

-- @actor b
SELECT hold('{21,22,23,24,25,3,2,1}');
