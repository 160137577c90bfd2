# Alert rules for "pgtangle metrics". The thresholds suit an application with short transactions.
groups:
  - name: pgtangle
    rules:
      - alert: PostgresNotAnswering
        expr: pgtangle_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its PostgreSQL server"
          description: The exporter's stderr has the cause. No lock alert can fire until it is resolved.

      - alert: PostgresLockPileUp
        expr: pgtangle_waiting_backends >= 10 and pgtangle_longest_wait_seconds > 5
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} backends wait for locks on {{ $labels.instance }}"
          description: Run "pgtangle locks" to see the root, and the action that unblocks them.

      - alert: PostgresLongLockWait
        expr: pgtangle_longest_wait_seconds > 60
        labels: {severity: warning}
        annotations:
          summary: "A lock wait on {{ $labels.instance }} has lasted {{ $value | humanizeDuration }}"
          description: Run "pgtangle locks" to see what it waits for.

      - alert: PostgresLongLockChain
        expr: pgtangle_longest_chain >= 4
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Lock waits on {{ $labels.instance }} are {{ $value }} deep"
          description: Transactions hold locks while they wait for others. Run "pgtangle locks".

      - alert: PostgresDeadlocks
        expr: increase(pgtangle_deadlocks_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Deadlocks in database {{ $labels.database }} on {{ $labels.instance }}"
          description: Run "pgtangle logs" on the server's log for their causes.

      - alert: PostgresIdleTransaction
        expr: pgtangle_oldest_idle_transaction_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "An idle transaction on {{ $labels.instance }} is {{ $value | humanizeDuration }} old"
          description: It keeps its locks and keeps vacuum from removing dead rows. Run "pgtangle doctor" to identify the session.

      - alert: PostgresPreparedTransactionLeft
        expr: pgtangle_oldest_prepared_transaction_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "A prepared transaction on {{ $labels.instance }} is {{ $value | humanizeDuration }} old"
          description: It keeps its locks even across a restart. Run "pgtangle doctor" for its name.

      - alert: PostgresSessionsHidden
        expr: pgtangle_hidden_sessions > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} cannot see other roles' idle transactions"
          description: GRANT pg_read_all_stats to the exporter's role.
