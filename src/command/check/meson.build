core_sources += files(
  'batch.c',
  'check.c',
  'output.c',
  'replay.c',
)
subdir('export')
subdir('report')
