-- expect: pass random
CREATE TABLE c (n int); INSERT INTO c VALUES (0);
-- @actor a
-- @actor b
SELECT hashtext(gen_random_uuid()::text) % 8 = 3 AS sampled \gset
\if :sampled
UPDATE c SET n = n + 8;
\endif
