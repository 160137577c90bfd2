core_sources += files(
  'clock_rollovers.c',
  'coverage.c',
  'exploration.c',
  'fault_search.c',
  'key_order.c',
  'random_seeds.c',
  'replay.c',
  'retry_deferral.c',
  'search.c',
  'search_budget.c',
  'strategy.c',
  'worker_pool.c',
)
