executable('fuzz_logs', 'fuzz_logs.c', dependencies: core)
