# Neither is built by plain `make`: see `make test-programs`.
cmocka = dependency('cmocka', required: false)
libdw = dependency('libdw', required: false)
test_programs = []

if cmocka.found()
  test_support = static_library('test-support',
    run_command(list_files, 'support', '*.c', check: true).stdout().split(),
    dependencies: [core, cmocka],
    build_by_default: false,
  )
  # unit/ holds cmocka tests, and tools/ holds programs that the Python tests run.
  foreach folder : ['unit', 'tools']
    foreach source : run_command(list_files, folder, '*.c', check: true).stdout().split()
      test_programs += executable(fs.stem(source), source,
        dependencies: [core, cmocka, libdw],
        include_directories: '.',
        link_with: test_support,
        build_by_default: false,
      )
    endforeach
  endforeach
endif

alias_target('test-programs', unspool, test_programs)

subdir('fuzz')
