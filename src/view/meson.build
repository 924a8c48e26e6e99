# Meson's own Python runs this, so the build needs neither Node nor another interpreter.
library_sources += custom_target('page-template',
  output: 'page_template.c',
  depfile: 'page_template.d',
  command: [import('python').find_installation(), files('../../viewer/embed.py'), '@OUTPUT@', '@DEPFILE@'],
)
