core_sources += files(
  'invocation.c',
  'relay.c',
  'relay_login.c',
  'relay_request.c',
  'suite_run.c',
  'transaction_map.c',
  'upstream.c',
)
