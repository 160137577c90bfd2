core_sources += files(
  'command.c',
  'connection_flags.c',
  'progress.c',
  'scenario_flags.c',
  'stall.c',
)
