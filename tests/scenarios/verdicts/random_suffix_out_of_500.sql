-- expect: invariant
-- Each value of a rounded number is tried, also if it becomes text.
CREATE TABLE sessions (server text);
CREATE TABLE retired (server text);
-- @actor router
SELECT 'server' || floor(random() * 500) AS server \gset
INSERT INTO sessions SELECT :'server' WHERE :'server' NOT IN (SELECT server FROM retired);
-- @actor admin
INSERT INTO retired SELECT 'server317' WHERE 'server317' NOT IN (SELECT server FROM sessions);
-- @invariant no session is on a retired server
SELECT NOT EXISTS (SELECT FROM sessions JOIN retired USING (server));
