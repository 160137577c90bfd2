-- expect: anomaly
CREATE VIEW shards AS SELECT 'base'::text AS name;

-- @actor a me=a
-- @actor b me=b
SELECT string_agg(name, ',') AS old FROM shards \gset
CREATE OR REPLACE VIEW shards AS SELECT unnest(string_to_array(:'old', ',') || :'me'::text) AS name;
