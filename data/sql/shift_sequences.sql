-- Advances each sequence by $1 values, unless that would leave fewer than $1 unused values.
WITH permitted AS MATERIALIZED (
    SELECT s.* FROM pg_catalog.pg_sequence s JOIN pg_catalog.pg_class c ON c.oid = s.seqrelid
    WHERE c.relpersistence <> 't'
      AND pg_catalog.has_sequence_privilege(seqrelid, 'SELECT') AND pg_catalog.has_sequence_privilege(seqrelid, 'UPDATE')
)
SELECT pg_catalog.setval(seqrelid, (last_value + shift)::bigint)
FROM permitted,
     LATERAL (SELECT coalesce(pg_catalog.pg_sequence_last_value(seqrelid), seqstart - seqincrement::numeric),
                     $1 * seqincrement::numeric) AS state(last_value, shift)
WHERE last_value + 2 * shift BETWEEN seqmin AND seqmax
