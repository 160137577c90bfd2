-- expect: deadlock foreign_key
CREATE TABLE teams (id int PRIMARY KEY, score int);
CREATE TABLE players (id int PRIMARY KEY, team int REFERENCES teams ON DELETE SET NULL, score int);
INSERT INTO teams VALUES (1, 0);
INSERT INTO players VALUES (1, 1, 0);
-- @actor admin
DELETE FROM teams WHERE id = 1;
-- @actor game
BEGIN;
UPDATE players SET score = 1 WHERE id = 1;
UPDATE teams SET score = 1 WHERE id = 1;
COMMIT;
