test('waits', executable('test_waits', 'test_waits.c', dependencies: core))
