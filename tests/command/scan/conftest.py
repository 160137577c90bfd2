# The files in suites/ are the input of a scan, and connect to a database when they are imported.
collect_ignore = ["suites"]
