library_dependencies += [
  # GCC's C++ demangler, under the runtime library exception. It is plain C, so nothing else of
  # the C++ runtime is linked.
  cc.find_library('supc++', static: true,
    dirs: fs.parent(run_command(cc.cmd_array(), '-print-file-name=libsupc++.a', check: true).stdout().strip())),
]

foreach folder : ['dwarf', 'jit']
  library_sources += files(run_command(list_files, folder, '*.c', check: true).stdout().split())
endforeach
