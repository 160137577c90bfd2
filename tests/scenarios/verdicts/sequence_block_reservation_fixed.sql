-- expect: pass
CREATE SEQUENCE ids;
CREATE TABLE blocks (who text, first bigint, last bigint);

-- @actor a me=a
-- @actor b me=b
SELECT pg_advisory_lock(1);
SELECT nextval('ids') AS f \gset
SELECT setval('ids', :f + 9) AS l \gset
SELECT pg_advisory_unlock(1);
INSERT INTO blocks VALUES (:'me', :f, :l);
