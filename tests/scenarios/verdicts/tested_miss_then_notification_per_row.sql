-- expect: anomaly
CREATE TABLE drafts (n int); CREATE TABLE subscribers (name text); INSERT INTO subscribers VALUES ('x');
-- @actor a
DELETE FROM drafts;
\if :ROW_COUNT
SELECT 'drafts removed';
\endif
SELECT pg_notify('mail', name) FROM subscribers;
-- @actor b
DELETE FROM subscribers;
INSERT INTO subscribers VALUES ('x');
