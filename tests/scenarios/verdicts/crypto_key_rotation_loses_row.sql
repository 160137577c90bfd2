-- expect: anomaly
CREATE EXTENSION pgcrypto;
CREATE TABLE keys (k text);
INSERT INTO keys VALUES ('k1');
CREATE TABLE secrets (body bytea);
INSERT INTO secrets VALUES (pgp_sym_encrypt('x', 'k1'));
CREATE FUNCTION opens(b bytea, k text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pgp_sym_decrypt(b, k);
  RETURN true;
EXCEPTION WHEN others THEN
  RETURN false;
END
$$;

-- @actor a
BEGIN;
UPDATE secrets SET body = pgp_sym_encrypt(pgp_sym_decrypt(body, 'k1'), 'k2');
UPDATE keys SET k = 'k2';
COMMIT;

-- @actor b
INSERT INTO secrets SELECT pgp_sym_encrypt('y', k) FROM keys;
