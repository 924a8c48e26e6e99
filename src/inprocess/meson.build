sampler_sources = []
foreach source : run_command(list_files, 'sampler', '*.c', check: true).stdout().split()
  sampler_sources += files(source)
endforeach
library_sources += sampler_sources

# It goes into programs that are not ours, so it needs only the C library and has no sanitizer.
# Lazy binding would take kilobytes of stack inside the signal handler.
preload_library = shared_library('unspool-preload',
  'preload/guest.c', 'preload/interposers.c', sampler_sources,
  '../binary/build_id.c', '../unwind/cfi_expression.c', '../unwind/cfi_program.c',
  '../unwind/cfi_section.c', '../unwind/instruction.c', '../unwind/rows.c',
  '../unwind/trampolines.c',
  include_directories: includes,
  c_args: ['-O2', '-g0', '-fno-sanitize=all'],
  link_args: ['-fno-sanitize=all', '-Wl,-z,now', '-Wl,-z,defs'],
  gnu_symbol_visibility: 'hidden',
)
library_sources += custom_target('preload_library.c',
  input: preload_library,
  output: 'preload_library.c',
  command: [find_program('../../scripts/embed-file'), 'preload_library', '@INPUT@', '@OUTPUT@'],
)
