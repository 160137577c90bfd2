core_sources += files(
  'locks.c',
)
subdir('analysis')
subdir('report')
subdir('snapshot')
subdir('watch')
