# Pipeline mode requires libpq 14.
library_dependencies = [dependency('libpq', version: '>= 14'), threads]
library_sources = files(
  'chunked_update.c',
  'clock.c',
  'commit.c',
  'commit_hooks.c',
  'commit_status.c',
  'connect.c',
  'counters.c',
  'identity_statement.c',
  'named_locks.c',
  'notice_monitor.c',
  'prometheus.c',
  'result.c',
  'retry.c',
  'retry_lock.c',
  'round_trip.c',
  'row_locks.c',
  'run.c',
  'sql_builder.c',
  'statement_kind.c',
  'transaction.c',
  'update_job.c',
)
libpgtangle = both_libraries('pgtangle', library_sources,
  dependencies: library_dependencies,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true)
install_headers('pgtangle.h')
import('pkgconfig').generate(libpgtangle.get_shared_lib(),
  name: 'libpgtangle',
  filebase: 'pgtangle',
  description: 'PostgreSQL transactions that are retried correctly',
  requires: 'libpq >= 14')

# These reach every executable. The sanitizers' metadata has 300,000 pointers, which a position-independent executable
# relocates at each start.
sanitizer_link_flags = get_option('b_sanitize') == 'address,undefined' ? [
  '-no-pie', '-static-libasan', '-static-libubsan'] : []

libpgtangle_static = declare_dependency(
  link_args: sanitizer_link_flags,
  link_with: libpgtangle.get_static_lib(),
  include_directories: '.',
  dependencies: library_dependencies)
core_dependencies += libpgtangle_static
