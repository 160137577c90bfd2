core_sources += files(
  'address.c',
  'allow_list.c',
  'confinement.c',
  'filter.c',
  'policy.c',
  'socket_call.c',
  'socket_table.c',
)
core_dependencies += dependency('libseccomp', version: '>= 2.5')
