-- expect: pass clock
CREATE TABLE readings (minute timestamptz);
-- @actor bulk
INSERT INTO readings SELECT date_trunc('minute', clock_timestamp()) FROM generate_series(1, 17);
-- @actor single
SELECT now();
