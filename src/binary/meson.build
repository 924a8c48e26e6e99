library_dependencies += dependency('liblzma')
