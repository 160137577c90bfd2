-- expect: error
CREATE TABLE f (n int);
INSERT INTO f VALUES (1);
CREATE TABLE sent (n int);
CREATE FUNCTION send() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM f) THEN
    RAISE 'off';
  END IF;
  INSERT INTO sent VALUES (1);
END
$$;

-- @actor a
BEGIN;
SAVEPOINT s;
SELECT send();
\if :ERROR
  ROLLBACK TO s;
  ROLLBACK;
\else
  COMMIT;
\endif

-- @actor b
DELETE FROM f;
INSERT INTO f VALUES (1);
