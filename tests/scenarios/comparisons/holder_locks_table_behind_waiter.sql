-- b's LOCK with NOWAIT fails if a is queued for the table, although b itself holds a stronger lock.
CREATE TABLE t (v int);

-- @actor a
BEGIN;
LOCK t IN EXCLUSIVE MODE;
COMMIT;

-- @actor b
BEGIN;
LOCK t IN EXCLUSIVE MODE;
LOCK t IN SHARE MODE NOWAIT;
COMMIT;
