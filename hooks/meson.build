# The files that the executable embeds. src/engine/proxy/hooks.c installs them.
hook_files = [
  'node/drivers.cjs',
  'node/instrument.cjs',
  'node/invocation.cjs',
  'node/messages.cjs',
  'node/preload.cjs',
  'node/scan.cjs',
  'node/stack.cjs',
  'python/pgtangle_hooks/__init__.py',
  'python/pgtangle_hooks/drivers.py',
  'python/pgtangle_hooks/imports.py',
  'python/pgtangle_hooks/invocation.py',
  'python/pgtangle_hooks/messages.py',
  'python/pgtangle_hooks/scan.py',
  'python/pgtangle_hooks/stack.py',
  'python/sitecustomize.py',
  'ruby/pgtangle_hooks.rb',
  'ruby/scan.rb',
]

snapshot_library = shared_module('snapshot',
  files('snapshot/clock.c', 'snapshot/descriptors.c', 'snapshot/proc_files.c', 'snapshot/snapshot.c', 'snapshot/threads.c'),
  c_args: ['-fno-sanitize=all', '-fvisibility=hidden'],
  link_args: ['-fno-sanitize=all', '-Wl,-z,now', '-Wl,--strip-debug'],
  dependencies: [dependency('dl'), threads])

# Resources can depend on a custom target, but not on a library.
snapshot_file = custom_target(input: snapshot_library, output: 'libpgtangle-snapshot.so',
  command: ['cp', '@INPUT@', '@OUTPUT@'])

core_sources += import('gnome').compile_resources('hook_resources',
  configure_file(input: 'resources.xml.in', output: 'resources.xml',
    configuration: {'FILES': '<file>' + '</file><file>'.join(hook_files + ['libpgtangle-snapshot.so']) + '</file>'}),
  dependencies: [files(hook_files), snapshot_file], source_dir: '.', c_name: 'hooks')
