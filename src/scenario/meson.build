core_sources += files('place.c', 'source_file.c', 'spec_file.c')
