groups:
  - name: windvane
    rules:
      - alert: WindvaneReleaseStalled
        expr: max by (kind, namespace, name) (windvane_release_state{state="Stalled"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is stalled. Its status says why, and what moves it on."
      - alert: WindvaneReleaseNotReady
        expr: max by (kind, namespace, name) (windvane_release_state{state="Working"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has been waiting for an hour. Its status says for what."
      - alert: WindvaneDriftKeepsReturning
        expr: sum by (kind) (increase(windvane_events_total{reason="DriftCorrected"}[15m])) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Something has kept changing the objects of a release for an hour. The DriftCorrected events name it.
      - alert: WindvaneHasNoLeader
        expr: max by (lease) (windvane_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.lease }}, so its releases are not being looked after.
