project('unspool', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DUNSPOOL_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wformat=2', '-Wno-format-nonliteral', '-Wmissing-prototypes', '-Wstrict-prototypes',
  '-Wvla', '-Wno-missing-field-initializers', '-ffunction-sections', '-fdata-sections',
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', language: 'c')

# Every source file in a layer's folder is built; the Makefile reconfigures when the set changes.
list_files = find_program('scripts/list-files')
includes = include_directories('include', 'src')
fs = import('fs')

library_sources = []
library_dependencies = [
  dependency('threads'),
  cc.find_library('m'),
  dependency('libzstd'),
  dependency('libxxhash'),
  dependency('zlib'),
]

# A layer's own meson.build adds its libraries and generated sources to the two lists above.
foreach layer : [
  'base', 'model', 'binary', 'unwind', 'symbols', 'spool', 'pack', 'perfdata', 'stream', 'import',
  'analysis', 'export', 'view', 'events', 'capture', 'inprocess', 'record', 'control',
  'profiler', 'api',
]
  library_sources += run_command(list_files, 'src' / layer, '*.c', check: true).stdout().split()
  if fs.exists('src' / layer / 'meson.build')
    subdir('src' / layer)
  endif
endforeach

# All layers with their internal names visible, for the command line and the tests.
core_library = static_library('unspool-core', library_sources,
  include_directories: includes,
  dependencies: library_dependencies,
  c_args: cc.get_supported_arguments('-fno-semantic-interposition'),
)
core = declare_dependency(
  link_with: core_library,
  include_directories: includes,
  dependencies: library_dependencies,
)

command_sources = []
foreach source : run_command(list_files, 'src/cli', '*.c', check: true).stdout().split()
  if source != 'src/cli/main.c'
    command_sources += files(source)
  endif
endforeach
unspool = executable('unspool', 'src/cli/main.c', command_sources, dependencies: core)

# The public libraries, in which only usp_ names are visible. packaging/install installs all this.
# Signal handlers and threads' destructors run the shared one's code, so it is never unloaded.
version_script = meson.project_source_root() / 'packaging/libunspool.map'
shared_library('unspool',
  link_whole: core_library,
  dependencies: library_dependencies,
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,now', '-Wl,-z,nodelete'],
  link_depends: version_script,
  version: meson.project_version(),
  soversion: 0,
)
custom_target('static-library',
  input: core_library,
  output: 'libunspool.a',
  command: [find_program('packaging/make-static-library'), '@OUTPUT@', '@INPUT@', cc.cmd_array()],
  build_by_default: true,
)

foreach folder : ['packaging', 'tests', 'bench']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
