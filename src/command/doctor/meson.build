core_sources += files(
  'doctor.c',
  'doctor_report.c',
  'health_check.c',
  'health_check_activity.c',
  'health_check_settings.c',
  'settings.c',
)
