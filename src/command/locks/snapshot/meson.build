core_sources += files(
  'blocking_pids.c',
  'lock_names.c',
  'parallel_workers.c',
  'queue_order.c',
  'snapshot.c',
  'snapshot_read.c',
)
