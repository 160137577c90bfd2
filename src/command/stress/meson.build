core_sources += files(
  'data_mask.c',
  'round.c',
  'round_checker.c',
  'serial_search.c',
  'stall_detector.c',
  'stress.c',
  'stress_database.c',
  'stress_result.c',
  'stress_run.c',
  'stress_worker.c',
  'transaction_stats.c',
)
core_dependencies += compiler.find_library('m')
subdir('report')
