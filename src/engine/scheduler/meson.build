core_sources += files(
  'actor_driver.c',
  'connection_state.c',
  'invariants.c',
  'runner.c',
  'schedule.c',
  'spin_detection.c',
  'waits.c',
)
