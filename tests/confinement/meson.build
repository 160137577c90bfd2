test('policy', executable('test_policy', 'test_policy.c', dependencies: core))
