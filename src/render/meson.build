core_sources += files(
  'cycle_html.c',
  'cycle_json.c',
  'cycle_text.c',
  'html.c',
  'json_stream.c',
  'timeline.c',
  'timeline_format.c',
  'timeline_html.c',
  'timeline_locks.c',
  'timeline_pause.c',
  'timeline_svg.c',
  'timeline_text.c',
)
