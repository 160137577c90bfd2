core_sources += files(
  'call_stack.c',
  'database_diff.c',
  'event.c',
  'fault.c',
  'held_locks.c',
  'long_steps.c',
  'predicate.c',
  'step_origins.c',
  'trace.c',
)
