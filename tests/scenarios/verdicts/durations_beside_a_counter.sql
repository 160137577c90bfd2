-- expect: pass
CREATE TABLE runs (who text PRIMARY KEY, started timestamptz, took interval);
CREATE TABLE counter (n int);
INSERT INTO counter VALUES (0);

-- @actor a me=a
-- @actor b me=b
INSERT INTO runs VALUES (:'me', now());
UPDATE counter SET n = n + 1;
UPDATE runs SET took = now() - started WHERE who = :'me';
