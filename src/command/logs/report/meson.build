core_sources += files(
  'logs_format.c',
  'logs_html.c',
  'logs_json.c',
  'logs_text.c',
  'masked_statement.c',
  'needed_rows.c',
  'placeholders.c',
  'row_conditions.c',
  'scenario_export.c',
)
