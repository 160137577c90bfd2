executable('retry_load', 'retry_load.c', dependencies: libpgtangle_static)
