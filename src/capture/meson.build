library_dependencies += dependency('libbpf', version: '>= 1.1')

# Clang's BPF target does not look in the machine's own folder of kernel headers.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
bpf_object = custom_target('programs.bpf.o',
  input: 'bpf/programs.bpf.c',
  output: 'programs.bpf.o',
  depfile: 'programs.bpf.d',
  command: [
    find_program('clang'), '-target', 'bpf', '-mcpu=v3', '-std=gnu11', '-O2', '-g', '-ffreestanding',
    '-fno-unroll-loops', # each copy of a loop's body would be verified at every start
    '-Wall', '-Wextra', '-Werror', '-Wno-missing-field-initializers',
    '-I', meson.project_source_root() / 'src', '-idirafter', '/usr/include' / multiarch,
    '-ffile-prefix-map=' + meson.project_source_root() + '=.', '-fdebug-compilation-dir=.',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
library_sources += custom_target('bpf_object.c',
  input: bpf_object,
  output: 'bpf_object.c',
  command: [find_program('../../scripts/embed-file'), 'embedded_bpf', '@INPUT@', '@OUTPUT@'],
)
