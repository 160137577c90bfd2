core_sources += files(
  'baseline.c',
  'common_frame.c',
  'database_state.c',
  'footprint.c',
  'inventory.c',
  'operation.c',
  'operation_runner.c',
  'pairing.c',
  'rerun.c',
  'saved_findings.c',
  'scan.c',
  'scan_result.c',
  'statement_class.c',
  'transaction_finder.c',
)
subdir('report')
subdir('suite')
