test('explorer', executable('test_explorer', 'test_explorer.c', dependencies: core))
test('state_merging', executable('test_state_merging', 'test_state_merging.c', dependencies: core), timeout: 120)
