-- expect: pass
-- Each window has a row of its own, so its end changes nothing.
CREATE TABLE windows (start bigint PRIMARY KEY, used int);
CREATE TABLE grants (who text, at timestamp(3) DEFAULT now());
-- @actor ana me=ana
-- @actor bo me=bo
BEGIN;
INSERT INTO windows VALUES (floor(extract(epoch FROM now()) / 60), 1) ON CONFLICT (start) DO UPDATE SET used = windows.used + 1 RETURNING used <= 1 AS is_allowed \gset
\if :is_allowed
INSERT INTO grants VALUES (:'me');
\endif
COMMIT;
