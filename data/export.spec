== heading
#
# Run it in an empty database: isolationtester CONNINFO <FILE{{#deadlocks}}
# Setting deadlock_timeout, which picks the victim, needs a superuser.{{/deadlocks}}{{#unordered_wakeup}}
# After the finding, waiters wake together, and the server may resume them in another order.{{/unordered_wakeup}}{{#more_findings}}
# The scenario has more findings. To export one, add --export spec to its replay command.{{/more_findings}}
== cancel
step cancel
{
  SELECT count(pg_cancel_backend(pid)) AS stuck FROM pg_stat_activity
  WHERE datname = current_database() AND application_name = 'pgtangle_stuck';
}
