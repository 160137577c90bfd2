core_sources += files(
  'module_client.c',
  'observer.c',
  'predicate_match.c',
  'sandbox.c',
  'setup.c',
)
