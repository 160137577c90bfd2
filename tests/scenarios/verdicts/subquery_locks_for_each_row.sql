-- expect: deadlock
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE TABLE line (ord int, acc int, seen int); INSERT INTO line VALUES (1,1),(1,2),(2,2),(2,1);
-- @actor a o=1
-- @actor b o=2
UPDATE line SET seen = (SELECT bal FROM acc WHERE acc.id = line.acc FOR UPDATE) WHERE ord = :o;
