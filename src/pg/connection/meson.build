core_sources += files(
  'canceller.c',
  'connect.c',
  'conninfo.c',
  'deadline.c',
  'environment.c',
  'monitor_connection.c',
  'query.c',
  'session.c',
)
