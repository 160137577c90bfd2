core_sources += files(
  'check_entry.c',
  'check_format.c',
  'check_html.c',
  'check_json.c',
  'check_junit.c',
  'check_text.c',
  'saved_actor.c',
  'saved_scenario.c',
)
