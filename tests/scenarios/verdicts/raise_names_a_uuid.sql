-- expect: pass
CREATE TABLE seat (id int PRIMARY KEY, booking uuid); INSERT INTO seat VALUES (1,NULL);
CREATE FUNCTION book() RETURNS void LANGUAGE plpgsql AS $$ DECLARE b uuid; BEGIN
SELECT booking INTO b FROM seat WHERE id=1 FOR UPDATE;
IF b IS NOT NULL THEN RAISE EXCEPTION 'seat already taken by booking %', b; END IF;
UPDATE seat SET booking=gen_random_uuid() WHERE id=1; END $$;
-- @actor a
-- @actor b
SELECT book();
