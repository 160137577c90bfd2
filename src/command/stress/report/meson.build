core_sources += files(
  'stress_format.c',
  'stress_html.c',
  'stress_json.c',
  'stress_text.c',
)
