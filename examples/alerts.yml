# Alert rules for Prometheus, to start from. They expect a scrape job named freshet; see
# docs/monitoring.md.
groups:
  - name: freshet
    rules:
      - alert: FreshetDown
        expr: up{job="freshet"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the scrape's login"

      - alert: FreshetRefusesWrites
        expr: freshet_writable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} takes no writes"
          description: /healthz gives the reason, which is usually a full disk or a missing node.

      # Node 0 reports on all. If it is the one that is missing, FreshetDown says so.
      - alert: FreshetNodeMissing
        expr: freshet_node_status{status=~"unreachable|stalled|refused"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Node {{ $labels.node }} at {{ $labels.address }} is {{ $labels.status }}"
          description: Nothing is written until it is back. The cause is in last_error of freshet.nodes.

      - alert: FreshetObjectFailed
        expr: freshet_status{status="failed"} == 1
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} has stopped"
          description: The cause is in the console, and in last_error of freshet.objects.

      - alert: FreshetConnectorRetrying
        expr: freshet_status{status="retrying"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} cannot reach its system"
          description: It keeps trying. Mind the retention of a source's topic.

      # Views are left out, as they are late whenever their sources are.
      - alert: FreshetBehind
        expr: |
          freshet_delay_seconds{kind=~"source|table|sink"} > 300
            and ignoring (status) freshet_status{status="running"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} is {{ $value | humanizeDuration }} behind"

      - alert: FreshetLagGrowing
        expr: freshet_source_lag > 100000 and deriv(freshet_source_lag[15m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has {{ $value | humanize }} offsets to read, and is not catching up"

      # PostgreSQL keeps this much log for the slot, also while the source is paused.
      - alert: FreshetReplicationLag
        expr: freshet_source_lag_bytes > 2 ^ 30
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has {{ $value | humanize1024 }}B of PostgreSQL's log to read"

      - alert: FreshetBacklogGrowing
        expr: freshet_sink_backlog > 100000 and deriv(freshet_sink_backlog[15m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has {{ $value | humanize }} changes to deliver, and is not catching up"

      - alert: FreshetErrorRows
        expr: increase(freshet_errors_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} has skipped rows, or made values NULL"
          description: The newest are in freshet.errors, with their payloads.

      - alert: FreshetSlowCommits
        expr: histogram_quantile(0.99, rate(freshet_commit_duration_seconds_bucket[5m])) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "1% of the commits on {{ $labels.instance }} take over {{ $value | humanizeDuration }}"

      # The caches fill what is free, so being near the limit is normal.
      - alert: FreshetOverMemoryLimit
        expr: freshet_memory_resident_bytes > freshet_memory_limit_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanize1024 }}B, which is over its limit"
