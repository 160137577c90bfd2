executable('scenario_driver', 'scenario_driver.c', dependencies: core)
test('scenario', executable('test_scenario', 'test_scenario.c', dependencies: core))
