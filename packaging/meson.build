# Only for its outputs: manual pages and completions, from the commands' own tables.
describe = executable('describe-commands',
  'describe.c', 'completions.c', 'manual.c',
  objects: unspool.extract_objects(command_sources),
  dependencies: core,
)
custom_target('described',
  output: 'described',
  command: [describe, meson.current_build_dir() / 'share', '@OUTPUT@'],
  build_by_default: true,
)
