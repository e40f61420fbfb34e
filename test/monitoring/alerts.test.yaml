# For `promtool test rules`. Time starts at 0.
rule_files: [../../examples/alerts.yaml]
tests:
  - name: a stalled stream counts once, however many replicas show it
    interval: 1m
    input_series:
      - { series: 'threatweir_stream_stalled{instance="a", source="family_feed", stream="A"}', values: 0x9 1x20 }
      - { series: 'threatweir_stream_stalled{instance="b", source="family_feed", stream="A"}', values: 0x9 1x20 }
      - { series: 'threatweir_stream_stalled{instance="a", source="family_feed", stream="B"}', values: 0x30 }
    alert_rule_test:
      - { alertname: ThreatweirSourceStalled, eval_time: 12m }
      - alertname: ThreatweirSourceStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, source: family_feed }
            exp_annotations: { summary: family_feed has 1 stalled streams }

  - name: a sink that writes may lag, and one that does not is stuck
    interval: 1m
    input_series:
      - { series: 'threatweir_consumer_lag{sink="postgres", kind="detections"}', values: 200000x40 }
      - { series: 'threatweir_records_written_total{sink="postgres", kind="detections"}', values: 0+1000x40 }
      - { series: 'threatweir_consumer_lag{sink="lake", kind="detections"}', values: 5x40 }
    alert_rule_test:
      - { alertname: ThreatweirSinkLagging, eval_time: 20m }
      - alertname: ThreatweirSinkLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, sink: postgres }
            exp_annotations: { summary: postgres is 200k records behind }
      - alertname: ThreatweirSinkStuck
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: critical, sink: lake }
            exp_annotations: { summary: "lake has records waiting, and is writing none" }

  - name: only a new gap fires, also across a restart, and resolving a gap or a dead letter ends its alert
    interval: 1m
    input_series:
      - { series: 'threatweir_gaps{instance="old", source="family_feed"}', values: 3x9 stale }
      - { series: 'threatweir_gaps{instance="new", source="family_feed"}', values: _x12 4x17 3x20 }
      - { series: 'threatweir_dead_letters{source="usage"}', values: 2x29 0x20 }
    alert_rule_test:
      - { alertname: ThreatweirNewGap, eval_time: 5m }
      - alertname: ThreatweirNewGap
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, source: family_feed }
            exp_annotations: { summary: family_feed has 1 new gaps }
      - { alertname: ThreatweirNewGap, eval_time: 40m }
      - alertname: ThreatweirDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, source: usage }
            exp_annotations: { summary: usage has 2 dead letters }
      - { alertname: ThreatweirDeadLetters, eval_time: 40m }

  - name: a quota fires when it is nearly used or soon will be
    interval: 1m
    input_series:
      - { series: 'threatweir_quota_limit{products="full", period="daily"}', values: 100x20 }
      - { series: 'threatweir_quota_used{products="full", period="daily"}', values: 95x20 }
      - { series: 'threatweir_quota_limit{products="roomy", period="total"}', values: 100x20 }
      - { series: 'threatweir_quota_used{products="roomy", period="total"}', values: 50x20 }
      - { series: 'threatweir_quota_runs_out_seconds{products="roomy", period="total"}', values: 8640000x20 }
      - { series: 'threatweir_quota_runs_out_seconds{products="fast", period="monthly"}', values: 259200x20 }
    alert_rule_test:
      - alertname: ThreatweirQuotaRunningOut
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, products: full, period: daily }
            exp_annotations: { summary: "The daily quota for full is 90% used, or runs out within a week" }
          - exp_labels: { severity: warning, products: fast, period: monthly }
            exp_annotations: { summary: "The monthly quota for fast is 90% used, or runs out within a week" }

  - name: a licence fires in its last 30 days
    interval: 1m
    input_series:
      - { series: 'threatweir_worker_licence_expiry_seconds{worker="soon"}', values: 864000x5 }
      - { series: 'threatweir_worker_licence_expiry_seconds{worker="later"}', values: 8640000x5 }
      - { series: 'threatweir_cloud_licence_expiry_seconds{licence="soon"}', values: 864000x5 }
      - { series: 'threatweir_cloud_licence_expiry_seconds{licence="later"}', values: 8640000x5 }
      - { series: 'threatweir_cloud_licence_expiry_seconds{licence="long gone"}', values: -8640000x5 }
    alert_rule_test:
      - alertname: ThreatweirWorkerLicenceExpiring
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, worker: soon }
            exp_annotations: { summary: The licence of soon has 10 days left }
      - alertname: ThreatweirCloudLicenceExpiring
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, licence: soon }
            exp_annotations: { summary: The cloud licence soon has 10 days left }

  - name: an outage fires, and so does silence
    interval: 1m
    input_series:
      - { series: 'threatweir_backend_up{backend="database"}', values: 1 0x10 stale }
    alert_rule_test:
      - alertname: ThreatweirBackendDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, backend: database }
            exp_annotations: { summary: The gauges from database cannot be read }
      - { alertname: ThreatweirDown, eval_time: 10m }
      - alertname: ThreatweirDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No threatweir server is being scraped }

  - name: the audit warns when it is behind, and a difference or a failing backend is critical
    interval: 1m
    input_series:
      - { series: 'threatweir_health{part="audit"}', values: 1x39 2x20 }
      - { series: 'threatweir_health{part="backend"}', values: 0x39 2x20 }
      - { series: 'threatweir_health{part="gaps"}', values: 1x60 }
    alert_rule_test:
      - { alertname: ThreatweirAuditDifference, eval_time: 35m }
      - { alertname: ThreatweirBackendFailing, eval_time: 35m }
      - alertname: ThreatweirAuditBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: The rolling audit is more than an hour behind }
      - alertname: ThreatweirAuditDifference
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Postgres or the lake differs from the archive }
      - alertname: ThreatweirBackendFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: critical, part: backend }
            exp_annotations: { summary: "`threatweir status` shows a failing backend" }

  - name: a table that stays behind fires
    interval: 1m
    input_series:
      - { series: 'threatweir_health{part="tables"}', values: 0x9 2x20 }
    alert_rule_test:
      - { alertname: ThreatweirTablesBehind, eval_time: 20m }
      - alertname: ThreatweirTablesBehind
        eval_time: 28m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "An Iceberg table is behind the lake, or cannot be committed" }

  - name: a destination fails, and falls behind
    interval: 1m
    input_series:
      - { series: 'threatweir_destination_failing{destination="elastic"}', values: 0x9 1x100 }
      - { series: 'threatweir_destination_lag_seconds{destination="elastic"}', values: 0x9 0+60x100 }
    alert_rule_test:
      - { alertname: ThreatweirDestinationFailing, eval_time: 15m }
      - alertname: ThreatweirDestinationFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, destination: elastic }
            exp_annotations: { summary: "Deliveries to elastic are failing" }
      - { alertname: ThreatweirDestinationLagging, eval_time: 80m }
      - alertname: ThreatweirDestinationLagging
        eval_time: 100m
        exp_alerts:
          - exp_labels: { severity: warning, destination: elastic }
            exp_annotations: { summary: "elastic is 1h 30m 0s behind" }

  - name: a new secret is refused
    interval: 1m
    input_series:
      - { series: threatweir_secrets_refused, values: 0x9 1x20 }
    alert_rule_test:
      - { alertname: ThreatweirSecretRefused, eval_time: 20m }
      - alertname: ThreatweirSecretRefused
        eval_time: 28m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "A process has refused a new secret, and goes on with the old one" }
