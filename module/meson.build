# Every file of the server module. Headers are listed too, because the program embeds the source.
module_files = [
  'compat/xlocale.h',
  'definitions.c', 'definitions.h', 'object_attributes.c',
  'clock_plans.c',
  'clock_rollovers.c',
  'column_uses.c',
  'encoding.h',
  'extension_generators.c',
  'generated_values.c', 'generated_values.h',
  'image.c', 'image.h',
  'image_backends.c', 'image_backends.h',
  'image_diff.c', 'image_diff.h',
  'image_storage.c', 'image_storage.h',
  'image_versions.h',
  'image_write_log.c', 'image_write_log.h',
  'intercept_builtin.c',
  'intercept_executor.c',
  'intercept_extension.c',
  'intercept_heap.c',
  'import_table.c',
  'intercept_index.c',
  'intercept_lock.c',
  'intercept_routine.c',
  'logical_clock.c',
  'migration.c', 'migration.h',
  'migration_loop.c',
  'migration_plan.c',
  'module.c',
  'observer.c', 'observer.h',
  'observer_protocol.h',
  'polling.c',
  'protocol.h',
  'random_uses.c',
  'random_values.c',
  'relation_info.c',
  'row_counter.c',
  'scan_order.c',
  'scan_predicate.c', 'scan_predicate.h',
  'scan_reads.c',
  'scan_recheck.c',
  'self_test.c',
  'sequence_uses.c', 'sequence_uses.h',
  'sequence_values.c',
  'setup_expiry_times.c',
  'table_samples.c',
  'time_calls.c',
  'time_numbers.c',
  'transaction_ids.c',
  'value_tests.c',
  'wait_counters.c', 'wait_counters.h',
  'session_state.c',
]

module_sources = []
module_resource_entries = []
foreach name : module_files
  module_resource_entries += '<file>@0@</file>'.format(name)
  if name.endswith('.c')
    module_sources += name
  endif
endforeach

# The flags that PostgreSQL's headers require. src/pg/server/module_library.c compiles with them too.
module_flags = ['-fno-strict-aliasing', '-fwrapv', '-fexcess-precision=standard']
module_install_directory = 'lib/pgtangle'

# One library for each packaged server whose headers are installed. The server has no sanitizer runtime.
fs = import('fs')
foreach major : ['14', '15', '16', '17', '18']
  foreach headers : ['/usr/include/postgresql/@0@/server'.format(major), '/usr/pgsql-@0@/include/server'.format(major)]
    if fs.is_file(headers / 'postgres.h')
      shared_module('pgtangle-' + major, module_sources,
        name_prefix: '',
        c_args: module_flags + ['-std=gnu23', '-fno-sanitize=all', '-isystem', headers],
        link_args: ['-fno-sanitize=all', '-Wl,-Bsymbolic'],
        install: true,
        install_dir: module_install_directory)
      break
    endif
  endforeach
endforeach

core_sources += import('gnome').compile_resources('module_resources',
  configure_file(input: 'resources.xml.in', output: 'resources.xml',
    configuration: {'FILES': ''.join(module_resource_entries)}),
  source_dir: '.', c_name: 'module')

module_config = configuration_data()
module_config.set_quoted('MODULE_BUILD_ROOT', meson.project_build_root())
module_config.set_quoted('MODULE_INSTALL_DIRECTORY', module_install_directory)
module_config.set_quoted('MODULE_FLAGS', ' '.join(module_flags))
configure_file(output: 'module_config.h', configuration: module_config)
