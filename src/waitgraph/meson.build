core_sources += files(
  'advice.c',
  'cause.c',
  'lock_mode.c',
  'statement_locks.c',
  'wait_format.c',
  'wait_graph.c',
)
