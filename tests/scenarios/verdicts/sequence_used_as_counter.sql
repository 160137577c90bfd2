-- expect: anomaly
CREATE SEQUENCE s; SELECT setval('s', 10);

-- @actor a
-- @actor b
SELECT last_value + 5 AS n FROM s \gset
SELECT setval('s', :n);
