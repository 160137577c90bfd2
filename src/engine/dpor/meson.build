core_sources += files(
  'causality.c',
  'deadlock_pruning.c',
  'dependence_facts.c',
  'enumeration.c',
  'explorer.c',
  'future_index.c',
  'predicate_index.c',
  'race_reversal.c',
  'run_states.c',
  'state_hasher.c',
  'state_merging.c',
  'task.c',
)
