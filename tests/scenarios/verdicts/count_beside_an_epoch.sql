-- expect: anomaly lost_update
CREATE TABLE docs (id int PRIMARY KEY, body jsonb);
INSERT INTO docs VALUES (1, '{"count": 0}');
-- @actor a
-- @actor b
SELECT body ->> 'count' AS count FROM docs WHERE id = 1 \gset
UPDATE docs SET body = jsonb_build_object('count', :count + 1, 'at', extract(epoch FROM clock_timestamp()),
                                          'token', md5(random()::text)) WHERE id = 1;
