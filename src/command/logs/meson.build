core_sources += files(
  'follow.c',
  'log_scan.c',
  'logs.c',
)
subdir('analyze')
subdir('input')
subdir('parse')
subdir('report')
