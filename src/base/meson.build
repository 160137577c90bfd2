core_sources += files(
  'duration.c',
  'error.c',
  'json.c',
  'output_file.c',
  'resource.c',
  'template.c',
  'text.c',
  'traceback.c',
)
