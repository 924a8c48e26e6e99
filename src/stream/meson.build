# Only the headers: libnats brings OpenSSL with it, so it is loaded when a nats:// address is used.
nats = dependency('libnats', version: '>= 3.4', required: false)
if nats.found()
  library_dependencies += [
    nats.partial_dependency(compile_args: true, includes: true),
    declare_dependency(compile_args: '-DHAVE_NATS'),
    dependency('dl'),
  ]
endif
