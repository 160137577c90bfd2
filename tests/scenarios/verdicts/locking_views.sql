-- expect: deadlock batch_update
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE VIEW up AS SELECT * FROM acc ORDER BY id FOR UPDATE;
CREATE VIEW down AS SELECT * FROM acc ORDER BY id DESC FOR UPDATE;
-- @actor a
UPDATE acc SET bal=(SELECT sum(bal) FROM up) WHERE id=1;
-- @actor b
UPDATE acc SET bal=(SELECT sum(bal) FROM down) WHERE id=2;
