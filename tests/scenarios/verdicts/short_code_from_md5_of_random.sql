-- expect: invariant
CREATE TABLE codes (code text);
-- @actor a
-- @actor b
SELECT left(md5(random()::text), 1) AS code \gset
SELECT NOT EXISTS (SELECT FROM codes WHERE code = :'code') AS free \gset
\if :free
INSERT INTO codes VALUES (:'code');
\endif
-- @invariant rule 1
SELECT count(*) = count(DISTINCT code) FROM codes;
