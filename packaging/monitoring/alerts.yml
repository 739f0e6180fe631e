# Prometheus rules. Each cluster is one job, whose name begins with "sillage".
groups:
  - name: sillage
    rules:
      - alert: SillageBrokerUnreachable
        expr: up{job=~"sillage.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: docs/operations.md#a-broker-is-down
      - alert: SillageBrokerDown
        expr: max by (job) (sillage_brokers - sillage_brokers_live) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the brokers are down or cut off."
          runbook: docs/operations.md#a-broker-is-down
      - alert: SillagePartitionsOffline
        expr: max by (job) (sillage_partitions_offline) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader."
          runbook: docs/operations.md#partitions-are-offline
      - alert: SillageMetadataLeaderless
        expr: sillage_metadata_has_leader == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} sees no majority for the metadata."
          runbook: docs/operations.md#partitions-are-offline
      - alert: SillageBelowMinISR
        expr: sum by (job) (sillage_partitions_under_min_isr) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse acks=all."
          runbook: docs/operations.md#replicas-are-behind
      - alert: SillageUnderReplicated
        expr: sum by (job) (sillage_partitions_under_replicated) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica that is down or behind."
          runbook: docs/operations.md#replicas-are-behind
      - alert: SillageDataDamaged
        expr: sillage_damaged_segments > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot repair {{ $value }} damaged segments."
          runbook: docs/repair.md#when-no-replica-is-intact
      - alert: SillageDamageFound
        expr: increase(sillage_damage_found_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found damaged files; its disk may be failing."
          runbook: docs/repair.md#how-a-replica-heals
      - alert: SillageScrubBehind
        expr: sillage_scrub_age_seconds > 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not checked all its files for 30 days."
          runbook: docs/repair.md#how-damage-is-found
      - alert: SillageDiskFull
        expr: sillage_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, and writes are refused."
          runbook: docs/operations.md#a-disk-is-full
      - alert: SillageDiskFilling
        expr: sillage_disk_free_bytes / sillage_disk_size_bytes < 0.3 and predict_linear(sillage_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within six hours."
          runbook: docs/operations.md#a-disk-is-full
      - alert: SillageSlowSync
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(sillage_journal_sync_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take {{ $value | humanizeDuration }}."
          runbook: docs/operations.md#writes-are-slow
      - alert: SillageRequestMemoryExhausted
        expr: min_over_time(sillage_requests_waiting_for_memory[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.instance }} keep waiting for memory."
          runbook: docs/operations.md#writes-are-slow
      - alert: SillageConsumerLag
        expr: max by (job, group, topic) (sillage_group_lag_seconds) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}."
          runbook: docs/operations.md#a-group-is-behind
      - alert: SillageTransactionStuck
        expr: sillage_open_transaction_idle_seconds > 1200
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A transaction on {{ $labels.instance }} has outlived the longest timeout."
          runbook: docs/operations.md#a-transaction-is-stuck
      - alert: SillageLoginsRefused
        expr: sum by (job) (rate(sillage_refused_logins_total[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Logins are being refused at {{ $value | humanize }} a second."
          runbook: docs/operations.md#logins-are-refused
