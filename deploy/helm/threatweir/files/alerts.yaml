# Prometheus alert rules. docs/runbook.md has an entry for each, and the scrape config.
# Every replica shows the same gauges, hence `max`. `job` tells deployments apart.
groups:
  - name: threatweir
    rules:
      - alert: ThreatweirSourceStalled
        expr: count by (job, source) (max by (job, source, stream) (threatweir_stream_stalled) == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.source }} has {{ $value }} stalled streams"

      - alert: ThreatweirSinkLagging
        expr: sum by (job, sink) (max by (job, sink, kind) (threatweir_consumer_lag)) > 100000
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.sink }} is {{ $value | humanize }} records behind"

      # The lake waits for lake.flush_age before it writes: keep `for` longer than that.
      - alert: ThreatweirSinkStuck
        expr: >-
          max by (job, sink) (threatweir_consumer_lag{sink=~"postgres|lake"}) > 0
          unless sum by (job, sink) (increase(threatweir_records_written_total[5m])) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.sink }} has records waiting, and is writing none"

      - alert: ThreatweirBackendFailing
        expr: max by (job, part) (threatweir_health{part=~"backend|sink"}) == 2
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "`threatweir status` shows a failing {{ $labels.part }}"

      - alert: ThreatweirTablesBehind
        expr: max by (job) (threatweir_health{part="tables"}) == 2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "An Iceberg table is behind the lake, or cannot be committed"

      - alert: ThreatweirDestinationFailing
        expr: max by (job, destination) (threatweir_destination_failing) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Deliveries to {{ $labels.destination }} are failing"

      - alert: ThreatweirDestinationLagging
        expr: max by (job, destination) (threatweir_destination_lag_seconds) > 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.destination }} is {{ $value | humanizeDuration }} behind"

      - alert: ThreatweirAuditBehind
        expr: max by (job) (threatweir_health{part="audit"}) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The rolling audit is more than an hour behind"

      - alert: ThreatweirAuditDifference
        expr: max by (job) (threatweir_health{part="audit"}) == 2
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Postgres or the lake differs from the archive"

      - alert: ThreatweirNewGap
        expr: max by (job, source) (threatweir_gaps) - min by (job, source) (min_over_time(threatweir_gaps[6h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has {{ $value }} new gaps"

      - alert: ThreatweirDeadLetters
        expr: max by (job, source) (threatweir_dead_letters) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has {{ $value }} dead letters"

      - alert: ThreatweirQuotaRunningOut
        expr: >-
          max by (job, account, quota, products, period, unit) (
            threatweir_quota_used / (threatweir_quota_limit > 0) >= 0.9
            or threatweir_quota_runs_out_seconds - time() < 7 * 86400
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.period }} quota for {{ $labels.products }} is 90% used, or runs out within a week"

      - alert: ThreatweirWorkerLicenceExpiring
        expr: (max by (job, worker) (threatweir_worker_licence_expiry_seconds) - time()) / 86400 < 30
        labels: { severity: warning }
        annotations:
          summary: 'The licence of {{ $labels.worker }} has {{ $value | printf "%.0f" }} days left'

      # A licence that has been replaced may stay on the account's list, so this ends a week after the licence does.
      - alert: ThreatweirCloudLicenceExpiring
        expr: (max by (job, account, licence) (threatweir_cloud_licence_expiry_seconds) - time()) / 86400 < 30 > -7
        labels: { severity: warning }
        annotations:
          summary: 'The cloud licence {{ $labels.licence }} has {{ $value | printf "%.0f" }} days left'

      - alert: ThreatweirSecretRefused
        expr: max by (job) (threatweir_secrets_refused) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A process has refused a new secret, and goes on with the old one"

      # These two say when the rules above are blind.
      - alert: ThreatweirBackendDown
        expr: min by (job, backend) (threatweir_backend_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The gauges from {{ $labels.backend }} cannot be read"

      - alert: ThreatweirDown
        expr: absent(threatweir_backend_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No threatweir server is being scraped"
