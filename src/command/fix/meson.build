core_sources += files(
  'fix.c',
  'fix_report.c',
  'fixed_file.c',
)
