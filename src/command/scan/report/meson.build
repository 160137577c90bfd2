core_sources += files(
  'scan_json.c',
  'scan_sarif.c',
  'scan_text.c',
)
