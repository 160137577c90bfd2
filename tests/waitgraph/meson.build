test('cause', executable('test_cause', 'test_cause.c', dependencies: core))
