test('server', executable('test_server', 'test_server.c', dependencies: core))
