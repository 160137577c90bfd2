core_sources += files(
  'metrics.c',
  'metrics_text.c',
)
core_dependencies += dependency('libmicrohttpd')
