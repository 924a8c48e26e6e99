# Only in the build folder that `make fuzz` sets up.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  fuzzers = []
  foreach source : run_command(list_files, '.', '*_fuzz.c', check: true).stdout().split()
    fuzzers += executable(fs.stem(source), source,
      dependencies: core,
      include_directories: '..',
      c_args: '-Wno-missing-prototypes',
      link_args: '-fsanitize=fuzzer',
      build_by_default: false,
    )
  endforeach
  alias_target('fuzzers', fuzzers)
endif
