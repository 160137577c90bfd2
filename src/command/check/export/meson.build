core_sources += files(
  'block.c',
  'fixture.c',
  'spec_export.c',
  'spec_steps.c',
  'verify_export.c',
)
