CREATE SEQUENCE s;
-- @actor a
-- @actor b
SELECT nextval('s');
