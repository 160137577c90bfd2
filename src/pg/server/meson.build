core_sources += files(
  'account.c',
  'cache_directory.c',
  'cluster.c',
  'database_settings.c',
  'directory_copy.c',
  'image.c',
  'installation.c',
  'module_library.c',
  'process_tree.c',
  'remote_access.c',
  'scratch.c',
  'server.c',
  'temporary_directory.c',
  'temporary_server.c',
  'watchdog.c',
  'watchdog_process.c',
)
core_dependencies += dependency('zlib')
