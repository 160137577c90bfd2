core_sources += files(
  'locks_format.c',
  'locks_json.c',
  'locks_text.c',
  'locks_tree.c',
)
