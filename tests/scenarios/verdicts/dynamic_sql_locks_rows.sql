-- expect: deadlock batch_update
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE FUNCTION lock_rows(t regclass, ids int[]) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
EXECUTE format('SELECT 1 FROM %s WHERE id = ANY($1) ORDER BY array_position($1, id) FOR UPDATE', t) USING ids; END $$;
-- @actor a ids={1,2}
-- @actor b ids={2,1}
SELECT lock_rows('acc', :'ids');
