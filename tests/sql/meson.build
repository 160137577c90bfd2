test('sql', executable('test_sql', 'test_sql.c', dependencies: core))
test('mask', executable('test_mask', 'test_mask.c', dependencies: core))
