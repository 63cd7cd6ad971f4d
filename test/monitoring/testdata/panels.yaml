# Each panel's query is recorded as panel:TITLE, with the namespace prod chosen.
rule_files: [rules.json]
tests:
  - interval: 1m
    input_series:
      # Two replicas report one release during a handover.
      - {series: 'windvane_release_state{instance="a", kind="Release", namespace="prod", name="shop", state="Stalled"}', values: 1x10}
      - {series: 'windvane_release_state{instance="b", kind="Release", namespace="prod", name="shop", state="Stalled"}', values: 1x10}
      - {series: 'windvane_release_state{instance="a", kind="Release", namespace="prod", name="web", state="Ready"}', values: 1x10}
      - {series: 'windvane_release_state{instance="a", kind="Release", namespace="test", name="web", state="Working"}', values: 1x10}
      - {series: 'windvane_leader{job="windvane", instance="a", lease="windvane"}', values: 1x10}
      - {series: 'windvane_events_total{kind="Release", reason="Upgraded"}', values: 0+60x10}
      - {series: 'windvane_phase_duration_seconds_bucket{action="upgrade", phase="wait", le="20"}', values: 0+60x10}
      - {series: 'windvane_phase_duration_seconds_bucket{action="upgrade", phase="wait", le="+Inf"}', values: 0+60x10}
      # Other controllers serve these three too.
      - {series: 'workqueue_depth{job="windvane", instance="a", name="release"}', values: 3x10}
      - {series: 'workqueue_depth{job="other", instance="z", name="release"}', values: 99x10}
      - {series: 'rest_client_requests_total{job="windvane", instance="a", code="200"}', values: 0+120x10}
      - {series: 'rest_client_requests_total{job="other", instance="z", code="200"}', values: 0+999x10}
      - {series: 'process_resident_memory_bytes{job="windvane", instance="a"}', values: 50x10}
      - {series: 'process_resident_memory_bytes{job="other", instance="z"}', values: 99x10}
    promql_expr_test:
      - expr: '{__name__=~"panel:.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'panel:stalled', value: 1}
          - {labels: 'panel:working', value: 0}
          - {labels: 'panel:waiting', value: 0}
          - {labels: 'panel:suspended', value: 0}
          - {labels: 'panel:ready', value: 1}
          - {labels: 'panel:leaders', value: 1}
          - {labels: 'panel:not_ready{kind="Release", namespace="prod", name="shop", state="Stalled"}', value: 1}
          - {labels: 'panel:releases_by_state{state="Stalled"}', value: 1}
          - {labels: 'panel:releases_by_state{state="Ready"}', value: 1}
          - {labels: 'panel:events_a_minute{reason="Upgraded"}', value: 60}
          - {labels: 'panel:phases{action="upgrade", phase="wait"}', value: 19}
          - {labels: 'panel:queue{name="release"}', value: 3}
          - {labels: 'panel:requests_to_api_servers{code="200"}', value: 2}
          - {labels: 'panel:memory{job="windvane", instance="a"}', value: 50}
