-- expect: deadlock row_order
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE FUNCTION lk(ids int[]) RETURNS void LANGUAGE plpgsql AS $$ DECLARE c CURSOR FOR SELECT id FROM acc WHERE id = ANY(ids) ORDER BY array_position(ids,id) FOR UPDATE; BEGIN FOR r IN c LOOP NULL; END LOOP; END $$;
-- @actor a ids={1,2}
-- @actor b ids={2,1}
SELECT lk(:'ids');
