executable('driver', 'driver.c', dependencies: [libpgtangle_static, dependency('json-c')])
executable('threads', 'threads.c', dependencies: libpgtangle_static)
