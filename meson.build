project('pgtangle', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c2x', 'warning_level=2', 'buildtype=debugoptimized'])

# GCC 16 reads Meson's c2x as C23.
compiler = meson.get_compiler('c')
if compiler.get_id() != 'gcc' or compiler.version().version_compare('< 16')
  error('pgtangle requires GCC 16 or later, and the compiler is @0@ @1@. Set CC; see docs/install.md'.format(
    compiler.get_id(), compiler.version()))
endif

add_project_link_arguments('-Wl,--build-id', language: 'c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPGTANGLE_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wno-format-nonliteral',
  language: 'c')

libpq = dependency('libpq')
threads = dependency('threads')
core_dependencies = [
  dependency('gio-2.0', version: '>= 2.72'),
  dependency('json-c'),
  dependency('openssl'),
  libpq,
  threads,
]

# Each directory adds its files to core_sources, and what only it needs to core_dependencies.
resources = import('gnome').compile_resources('resources', 'data/resources.xml',
  source_dir: 'data', c_name: 'pgtangle')
core_sources = [resources]
subdir('hooks')
subdir('lib')
subdir('module')
subdir('src')

# The root directory is for the module's protocol headers, as in "module/protocol.h".
source_root = include_directories('src', '.')
core = declare_dependency(
  link_with: static_library('core', core_sources,
    include_directories: source_root, dependencies: core_dependencies),
  include_directories: source_root,
  dependencies: core_dependencies)

pgtangle = executable('pgtangle', 'src/command/main.c', dependencies: core, install: true)

subdir('packaging')
subdir('tests')
subdir('bench')
subdir('examples/library')
