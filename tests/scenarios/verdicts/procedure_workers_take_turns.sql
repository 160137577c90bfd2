-- expect: pass
-- Each transaction of the procedure's loop is a separate operation, so the workers may alternate.
CREATE TABLE jobs (id int PRIMARY KEY, worker text);
INSERT INTO jobs VALUES (1), (2);
CREATE PROCEDURE drain_jobs(name text) LANGUAGE plpgsql AS $$
BEGIN
  LOOP
    UPDATE jobs SET worker = name WHERE id = (SELECT id FROM jobs WHERE worker IS NULL ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
    EXIT WHEN NOT FOUND;
    COMMIT;
  END LOOP;
END $$;
-- @actor ana
CALL drain_jobs('ana');
-- @actor bo
CALL drain_jobs('bo');
