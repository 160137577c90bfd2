-- Locks that have a waiter (`key` is only a prefilter), and the locks that show which row a backend waits for,
-- which other transactions may lock that row, and which prepared transaction owns which lock. A lock is moved
-- out of the fast path before another backend can wait for it.
WITH locks AS MATERIALIZED (
    SELECT *, coalesce(relation, objid, age(transactionid)::oid, 0) AS key
    FROM pg_locks WHERE NOT fastpath AND mode <> 'SIReadLock' OR mode IN ('RowShareLock', 'RowExclusiveLock')),
     tuple_locks AS (SELECT relation, mode FROM locks WHERE granted AND locktype = 'tuple')
SELECT pid, virtualtransaction, mode, granted, date_part('epoch', waitstart), locktype,
       coalesce(virtualxid, transactionid::text), database, relation, page, tuple, classid, objid, objsubid
FROM locks
WHERE NOT granted OR locktype = 'tuple' OR pid IS NULL AND locktype = 'transactionid'
   OR NOT fastpath AND key IN (SELECT key FROM locks WHERE NOT granted)
   OR mode = 'RowShareLock' AND relation IN (SELECT relation FROM tuple_locks)
   OR mode = 'RowExclusiveLock' AND relation IN (SELECT relation FROM tuple_locks WHERE mode = 'AccessExclusiveLock');

SELECT pid, leader_pid, usename, application_name, datname, backend_xmin, backend_xid IS NOT NULL,
       backend_type, host(client_addr), state, wait_event, query,
       date_part('epoch', backend_start), date_part('epoch', xact_start), date_part('epoch', state_change),
       CASE WHEN wait_event = 'SafeSnapshot' OR backend_type IS NULL AND backend_xmin IS NOT NULL
            THEN array_to_string(pg_safe_snapshot_blocking_pids(pid), ' ') END
FROM pg_stat_activity WHERE pid <> pg_backend_pid();

SELECT transaction, gid, owner, database, date_part('epoch', prepared) FROM pg_prepared_xacts;

SELECT datname, pg_stat_get_db_deadlocks(oid) FROM pg_database WHERE datallowconn ORDER BY oid;

-- A size that is no multiple of 1 kB is displayed with the unit "B", which pg_size_bytes() rejects before
-- PostgreSQL 16. pg_settings has the plain number, but reading it formats every setting.
SELECT date_part('epoch', clock_timestamp()), current_user, current_database(),
       pg_size_bytes(regexp_replace(current_setting('track_activity_query_size'), '(?<=[0-9])B$', '')) - 1,
       (SELECT oid FROM pg_database WHERE datname = current_database())
