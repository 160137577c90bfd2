subdir('connection')
subdir('server')
subdir('wire')
