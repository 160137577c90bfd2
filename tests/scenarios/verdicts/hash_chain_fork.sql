-- expect: anomaly write_skew
CREATE TABLE chain (id serial PRIMARY KEY, at timestamptz DEFAULT now(), prev text, hash text); INSERT INTO chain (hash) VALUES ('genesis');
-- @actor a
-- @actor b
BEGIN;

INSERT INTO chain (prev, hash) SELECT hash, md5(hash || now()) FROM chain ORDER BY id DESC LIMIT 1;
COMMIT;
