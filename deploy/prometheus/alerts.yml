# Each expression compares a measurement, which also exists when healthy, with a threshold.
groups:
  - name: rensou
    rules:
      - alert: RensouDown
        # A stopped container is removed from DNS, and then has no `up` series.
        expr: >-
          (sum by (component) (up{job="rensou"})
          or 0 * max by (component) (max_over_time(up{job="rensou"}[1d]))) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.component }} can be scraped"

      - alert: RensouLagHigh
        expr: max by (service) (rensou_lag_records) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} is {{ $value }} log records behind"

      - alert: RensouWorkerStalled
        expr: >-
          max by (service) (rensou_lag_records)
          * (sum by (service) (increase(rensou_batch_events_count[2m])) == bool 0) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has work waiting, and stores none of it"

      - alert: RensouViewStale
        expr: time() - min by (instance) (rensou_view_checked_timestamp_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The view of {{ $labels.instance }} does not follow Redis"

      - alert: RensouEventsSlow
        expr: >-
          (sum(rate(rensou_freshness_seconds_count[5m]))
          - sum(rate(rensou_freshness_seconds_bucket{le="2.5"}[5m])))
          / clamp_min(sum(rate(rensou_freshness_seconds_count[5m])), 0.001) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of batches take over 2.5 s to become visible"

      - alert: RensouDeadLetters
        expr: max(rensou_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Dead letters: {{ $value }}. Correct or drop them under Data in the dashboard"

      - alert: RensouErrors
        expr: >-
          sum by (component) (rate(rensou_responses_total{status="5xx"}[5m]))
          / clamp_min(sum by (component) (rate(rensou_responses_total[5m])), 0.001) > 0.01
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} fails {{ $value | humanizePercentage }} of requests"

      - alert: RensouEventsRefused
        expr: sum(rate(rensou_events_total{outcome="refused"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The log is full or unavailable, so valid events are rejected

      - alert: RensouStoreUnavailable
        expr: sum by (service) (rate(rensou_outages_total[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} cannot use Redis or Kafka"
