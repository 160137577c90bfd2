datadir = get_option('datadir')

# The manual page and the completions are generated from the program's own --help, so the build must be able to run it.
if meson.can_run_host_binaries()
  generate = [find_program('python3'), '-B', files('reference/generate.py')]
  foreach kind, destination : {
    'man': ['pgtangle.1', get_option('mandir') / 'man1'],
    'bash': ['pgtangle', datadir / 'bash-completion/completions'],
    'zsh': ['_pgtangle', datadir / 'zsh/site-functions'],
  }
    custom_target(kind,
      input: 'reference' / kind + '.in',
      output: destination[0],
      command: [generate, kind, pgtangle, '@INPUT@'],
      depend_files: ['reference/help_text.py', 'reference/completion.py', 'reference/manual.py'],
      capture: true,
      install: true,
      install_dir: destination[1])
  endforeach
endif

install_subdir('../docs', install_dir: datadir / 'doc/pgtangle')
install_subdir('../examples', install_dir: datadir / 'doc/pgtangle', exclude_files: 'library/meson.build')
