core_sources += files(
  'backend.c',
  'frontend.c',
  'message.c',
  'value.c',
)
