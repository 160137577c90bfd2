# For "promtool test rules": a healthy server, one with lock contention, and one that is down.
rule_files: [../../../data/live/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'pgtangle_up{instance="healthy"}', values: "1 0 1x20"}
      - {series: 'pgtangle_waiting_backends{instance="healthy"}', values: "40x20"}
      - {series: 'pgtangle_longest_wait_seconds{instance="healthy"}', values: "0.2x20"}
      - {series: 'pgtangle_longest_chain{instance="healthy"}', values: "2x20"}
      - {series: 'pgtangle_deadlocks_total{instance="healthy",database="shop"}', values: "7x15 0x4"}
      - {series: 'pgtangle_oldest_idle_transaction_seconds{instance="healthy"}', values: "3x20"}
      - {series: 'pgtangle_oldest_prepared_transaction_seconds{instance="healthy"}', values: "0x20"}
      - {series: 'pgtangle_hidden_sessions{instance="healthy"}', values: "0x20"}
      - {series: 'pgtangle_waiting_backends{instance="contended"}', values: "21x20"}
      - {series: 'pgtangle_longest_wait_seconds{instance="contended"}', values: "0+60x20"}
      - {series: 'pgtangle_longest_chain{instance="contended"}', values: "4x20"}
      - {series: 'pgtangle_deadlocks_total{instance="contended",database="shop"}', values: "0x15 1x4"}
      - {series: 'pgtangle_oldest_idle_transaction_seconds{instance="contended"}', values: "0+60x20"}
      - {series: 'pgtangle_oldest_prepared_transaction_seconds{instance="contended"}', values: "0+60x20"}
      - {series: 'pgtangle_hidden_sessions{instance="contended"}', values: "3x20"}
      - {series: 'pgtangle_up{instance="down"}', values: "0x20"}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PostgresNotAnswering",instance="down"}', value: 1}
          - {labels: '{alertname="PostgresLockPileUp",instance="contended"}', value: 1}
          - {labels: '{alertname="PostgresLongLockWait",instance="contended"}', value: 1}
          - {labels: '{alertname="PostgresLongLockChain",instance="contended"}', value: 1}
          - {labels: '{alertname="PostgresDeadlocks",instance="contended"}', value: 1}
          - {labels: '{alertname="PostgresIdleTransaction",instance="contended"}', value: 1}
          - {labels: '{alertname="PostgresPreparedTransactionLeft",instance="contended"}', value: 1}
          - {labels: '{alertname="PostgresSessionsHidden",instance="contended"}', value: 1}
