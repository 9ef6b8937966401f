# For `promtool test rules`. Samples are a minute apart unless a test sets `interval`.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a service that fails its scrapes or leaves DNS is down, and one with a live replica is not
    interval: 1m
    input_series:
      - {series: 'up{job="rensou",component="ingest",instance="a"}', values: 1 1 stale}
      - {series: 'up{job="rensou",component="usermodel",instance="b"}', values: 1 1 0x10}
      - {series: 'up{job="rensou",component="recommender",instance="c"}', values: 1 1 0x10}
      - {series: 'up{job="rensou",component="recommender",instance="d"}', values: 1x12}
    alert_rule_test:
      - {eval_time: 3m, alertname: RensouDown}
      - eval_time: 10m
        alertname: RensouDown
        exp_alerts:
          - exp_labels: {severity: critical, component: ingest}
            exp_annotations: {summary: No replica of ingest can be scraped}
          - exp_labels: {severity: critical, component: usermodel}
            exp_annotations: {summary: No replica of usermodel can be scraped}

  - name: lag that lasts is an alert, and a burst is not
    interval: 1m
    input_series:
      - {series: 'rensou_lag_records{service="usermodel"}', values: 5000x12}
      - {series: 'rensou_lag_records{service="cluster-stats"}', values: 0x6 5000x5}
    alert_rule_test:
      - eval_time: 11m
        alertname: RensouLagHigh
        exp_alerts:
          - exp_labels: {severity: warning, service: usermodel}
            exp_annotations: {summary: usermodel is 5000 log records behind}

  - name: a worker is stalled only when it has work and stores nothing
    interval: 30s
    input_series:
      - {series: 'rensou_lag_records{service="stuck"}', values: 2x20}
      - {series: 'rensou_batch_events_count{service="stuck"}', values: 7x20}
      - {series: 'rensou_lag_records{service="busy"}', values: 2x20}
      - {series: 'rensou_batch_events_count{service="busy"}', values: 7+1x20}
      - {series: 'rensou_lag_records{service="idle"}', values: 0x20}
      - {series: 'rensou_batch_events_count{service="idle"}', values: 7x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: RensouWorkerStalled
        exp_alerts:
          - exp_labels: {severity: critical, service: stuck}
            exp_annotations: {summary: "stuck has work waiting, and stores none of it"}

  - name: only the replica that stopped following is stale
    interval: 1m
    input_series:
      - {series: 'rensou_view_checked_timestamp_seconds{instance="a"}', values: 0+60x10}
      - {series: 'rensou_view_checked_timestamp_seconds{instance="b"}', values: 0 60x9}
    alert_rule_test:
      - {eval_time: 3m, alertname: RensouViewStale}
      - eval_time: 6m
        alertname: RensouViewStale
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: The view of b does not follow Redis}

  - name: events are slow once a share of them stays late
    interval: 1m
    input_series:
      - {series: rensou_freshness_seconds_count, values: 0+100x40}
      - {series: 'rensou_freshness_seconds_bucket{le="2.5"}', values: 0+99x20 2030+50x19}
    alert_rule_test:
      - {eval_time: 20m, alertname: RensouEventsSlow}
      - eval_time: 38m
        alertname: RensouEventsSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 50% of batches take over 2.5 s to become visible}

  - name: dead letters are an alert until they are dealt with
    interval: 1m
    input_series:
      - {series: 'rensou_dead_letters{component="ingest"}', values: 0 3x7 0x3}
      - {series: 'rensou_dead_letters{component="recommender"}', values: 0x12}
    alert_rule_test:
      - eval_time: 7m
        alertname: RensouDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Dead letters: 3. Correct or drop them under Data in the dashboard"
      - {eval_time: 10m, alertname: RensouDeadLetters}

  - name: lasting faults are errors, and callers' mistakes or a single fault are not
    interval: 1m
    input_series:
      - {series: 'rensou_responses_total{component="ingest",status="2xx"}', values: 0+90x15}
      - {series: 'rensou_responses_total{component="ingest",status="5xx"}', values: 0+10x15}
      - {series: 'rensou_responses_total{component="recommender",status="4xx"}', values: 0+4x15}
      - {series: 'rensou_responses_total{component="recommender",status="5xx"}', values: 0x3 1x11}
    alert_rule_test:
      - eval_time: 8m
        alertname: RensouErrors
        exp_alerts:
          - exp_labels: {severity: critical, component: ingest}
            exp_annotations: {summary: ingest fails 10% of requests}

  - name: refused events are an alert, and invalid ones are not
    interval: 30s
    input_series:
      - {series: 'rensou_events_total{type="unknown",outcome="rejected"}', values: 0+50x40}
      - {series: 'rensou_events_total{type="view",outcome="refused"}', values: 0x20 5+5x19}
    alert_rule_test:
      - {eval_time: 10m, alertname: RensouEventsRefused}
      - eval_time: 18m
        alertname: RensouEventsRefused
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The log is full or unavailable, so valid events are rejected"}

  - name: an outage that goes on is an alert, and one that has passed is not
    interval: 15s
    input_series:
      - {series: 'rensou_outages_total{service="usermodel"}', values: 0+40x20}
      - {series: 'rensou_outages_total{service="ingest"}', values: 0 0 9x18}
    alert_rule_test:
      - eval_time: 4m
        alertname: RensouStoreUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, service: usermodel}
            exp_annotations: {summary: usermodel cannot use Redis or Kafka}
