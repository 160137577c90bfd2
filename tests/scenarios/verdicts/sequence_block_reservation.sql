-- expect: anomaly
CREATE SEQUENCE ids;
CREATE TABLE blocks (who text, first bigint, last bigint);

-- @actor a me=a
-- @actor b me=b
SELECT nextval('ids') AS f \gset
SELECT setval('ids', :f + 9) AS l \gset
INSERT INTO blocks VALUES (:'me', :f, :l);
