core_sources += files(
  'history.c',
  'query_worker.c',
  'screen.c',
  'watch.c',
  'watch_view.c',
)
core_dependencies += dependency('ncursesw')
