core_sources += files(
  'script_actor.c',
  'script_driver.c',
  'script_symmetry.c',
)
