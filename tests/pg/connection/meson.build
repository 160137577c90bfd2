test('connection', executable('test_connection', 'test_connection.c', dependencies: core))
