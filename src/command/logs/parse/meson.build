core_sources += files(
  'assembler.c',
  'entry.c',
  'envelope.c',
  'line_parts.c',
  'log_time.c',
  'message.c',
  'message_catalog.c',
  'prefilter.c',
  'prefix.c',
  'reader.c',
  'records.c',
)
