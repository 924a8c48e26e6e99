foreach source : run_command(list_files, 'codec', '*.c', check: true).stdout().split()
  library_sources += files(source)
endforeach
