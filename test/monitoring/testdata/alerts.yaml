rule_files: [rules.json]
tests:
  - name: a stall fires once, also across a change of leader, and a short one does not
    interval: 1m
    input_series:
      - {series: 'windvane_release_state{instance="a", kind="Release", namespace="prod", name="shop", state="Stalled"}', values: 1x5 stale}
      - {series: 'windvane_release_state{instance="b", kind="Release", namespace="prod", name="shop", state="Stalled"}', values: _x5 1x20}
      - {series: 'windvane_release_state{instance="a", kind="Release", namespace="prod", name="brief", state="Stalled"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: WindvaneReleaseStalled, eval_time: 9m}
      - alertname: WindvaneReleaseStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Release, namespace: prod, name: shop}
            exp_annotations: {summary: "Release prod/shop is stalled. Its status says why, and what moves it on."}

  - name: an hour of work fires, and neither a suspension nor a waiting plan does
    interval: 1m
    input_series:
      - {series: 'windvane_release_state{kind="Release", namespace="prod", name="shop", state="Working"}', values: 1x70}
      - {series: 'windvane_release_state{kind="Release", namespace="prod", name="paused", state="Suspended"}', values: 1x70}
      - {series: 'windvane_release_state{kind="Release", namespace="prod", name="gated", state="Waiting"}', values: 1x70}
    alert_rule_test:
      - {alertname: WindvaneReleaseNotReady, eval_time: 59m}
      - alertname: WindvaneReleaseNotReady
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Release, namespace: prod, name: shop}
            exp_annotations: {summary: Release prod/shop has been waiting for an hour. Its status says for what.}

  - name: drift that keeps returning fires, and a burst does not
    interval: 10m
    input_series:
      - {series: 'windvane_events_total{kind="HelmRelease", reason="DriftCorrected"}', values: 0 9x9}
    alert_rule_test:
      - {alertname: WindvaneDriftKeepsReturning, eval_time: 75m}
  - interval: 1m
    input_series:
      - {series: 'windvane_events_total{kind="Release", reason="DriftCorrected"}', values: 0+1x80}
    alert_rule_test:
      - alertname: WindvaneDriftKeepsReturning
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: info, kind: Release}
            exp_annotations: {summary: Something has kept changing the objects of a release for an hour. The DriftCorrected events name it.}

  - name: a shard with only standbys fires, and one with a leader does not
    interval: 1m
    input_series:
      - {series: 'windvane_leader{instance="a", lease="windvane"}', values: 1x10}
      - {series: 'windvane_leader{instance="b", lease="windvane"}', values: 0x10}
      - {series: 'windvane_leader{instance="c", lease="windvane-b"}', values: 0x10}
    alert_rule_test:
      - {alertname: WindvaneHasNoLeader, eval_time: 4m}
      - alertname: WindvaneHasNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, lease: windvane-b}
            exp_annotations: {summary: "No replica holds the Lease windvane-b, so its releases are not being looked after."}
