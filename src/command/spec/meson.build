core_sources += files(
  'await.c',
  'permutation.c',
  'spec.c',
  'spec_run.c',
  'spec_runner.c',
  'stall_detection.c',
  'transcript.c',
)
