test('database_diff', executable('test_database_diff', 'test_database_diff.c', dependencies: core))
