-- expect: anomaly
CREATE TABLE x (n int);
CREATE TABLE y (n int);
INSERT INTO x VALUES (1);
CREATE TABLE seen (n int);
CREATE PROCEDURE run(sql text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE sql;
END
$$;

-- @actor a
BEGIN;
CALL run('DELETE FROM x');
COMMIT;
BEGIN;
CALL run('INSERT INTO y VALUES (1)');
COMMIT;

-- @actor b
INSERT INTO seen SELECT count(*) FROM (TABLE x UNION ALL TABLE y) s;
