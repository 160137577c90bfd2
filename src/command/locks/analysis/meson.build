core_sources += files(
  'actions.c',
  'backend_groups.c',
  'backend_signal.c',
  'cycles.c',
  'dependency_graph.c',
  'lock_analysis.c',
  'shared_row_lockers.c',
)
