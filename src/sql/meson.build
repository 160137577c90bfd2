core_sources += files(
  'clause.c',
  'control.c',
  'lexer.c',
  'mask.c',
  'normalize.c',
  'parameters.c',
  'quote.c',
  'redact.c',
  'secret_text.c',
  'setting.c',
  'split.c',
)
