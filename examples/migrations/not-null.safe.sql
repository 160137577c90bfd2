SET lock_timeout = '2s';
ALTER TABLE orders ADD CONSTRAINT not_null_proof CHECK (status IS NOT NULL) NOT VALID;
ALTER TABLE orders VALIDATE CONSTRAINT not_null_proof;
ALTER TABLE orders ALTER COLUMN status SET NOT NULL;
ALTER TABLE orders DROP CONSTRAINT not_null_proof;
