-- For each process id in $1: the lock that it waits for, and the process ids that block it.
SELECT backend.pid,
       pg_catalog.concat_ws(' ', l.locktype, l.mode, l.relation, l.page, l.tuple, l.transactionid, l.virtualxid,
                            l.classid, l.objid, l.objsubid),
       pg_catalog.array_to_string(CASE WHEN l.pid IS NULL THEN pg_catalog.pg_safe_snapshot_blocking_pids(backend.pid)
                                       ELSE pg_catalog.pg_blocking_pids(backend.pid) END, ' ')
FROM pg_catalog.unnest($1) AS backend(pid)
LEFT JOIN pg_catalog.pg_locks l ON l.pid = backend.pid AND NOT l.granted
