-- expect: deadlock batch_update
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE TABLE seen (id int PRIMARY KEY); INSERT INTO seen VALUES (1),(2);
-- @actor a dir=ASC
-- @actor b dir=DESC
INSERT INTO seen SELECT id FROM acc ORDER BY id :dir FOR UPDATE ON CONFLICT DO NOTHING;
