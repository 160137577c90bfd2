executable('fuzz_wire', 'fuzz_wire.c', dependencies: core)
