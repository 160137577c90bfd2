core_sources += files(
  'cloud_csv_reader.c',
  'cloud_json_reader.c',
  'files.c',
  'input.c',
  'input_stream.c',
  'line_order.c',
  'line_spool.c',
  'ring_buffer.c',
)
core_dependencies += [dependency('libzstd'), dependency('zlib')]
