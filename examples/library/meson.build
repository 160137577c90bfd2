foreach name : ['oncall', 'payment', 'tickets', 'transfer']
  executable(name, name + '.c', dependencies: libpgtangle_static)
endforeach
