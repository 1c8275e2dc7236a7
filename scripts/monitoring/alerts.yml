# Alert rules for Prometheus. They take the scrape job to be named binraft.
# A text names a channel as CLUSTER/CHANNEL. What concerns a whole member, such as its disk, drops the channel and fires once.
groups:
  - name: binraft-members
    rules:
      - alert: BinraftMemberDown
        expr: up{job="binraft"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's token."
      - alert: BinraftAllMembersDown
        expr: max by (job) (up{job="binraft"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member answers."
      - alert: BinraftClusterDown
        expr: max by (cluster) (max_over_time(binraft_ready{channel="default"}[1d])) unless max by (cluster) (binraft_ready)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.cluster }} answers. If it is gone for good, this ends after a day."
      - alert: BinraftChannelNotRunning
        expr: binraft_channel_running == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} has {{ $labels.cluster }}/{{ $labels.channel }} on its disk, and cannot run it. `binraft channel list` says why."
      - alert: BinraftChannelDown
        # The series of a removed channel end too, but its members still answer.
        expr: >-
          max by (cluster, channel) (max_over_time(binraft_channel_running[1h]) and on (job, instance) up == 0)
          and on (cluster) binraft_ready
          unless on (cluster, channel) binraft_channel_running
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member that has {{ $labels.cluster }}/{{ $labels.channel }} answers. This ends after an hour, and BinraftMemberDown goes on."
      - alert: BinraftScrapeIncomplete
        expr: binraft_scrape_complete == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.cluster }}/{{ $labels.channel }} leaves metrics out, so their alerts cannot fire. Check its disk and the archive."
      - alert: BinraftNoLeader
        expr: max by (cluster, channel) (binraft_raft_is_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.cluster }}/{{ $labels.channel }} leads, so nothing is ingested. Bring a majority of the voters up."
      - alert: BinraftMemberNotReady
        expr: max without (channel) (binraft_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.cluster }} is not ready. Its /readyz says why."
      - alert: BinraftChannelNotReady
        expr: binraft_ready == 0 and on (cluster, member) binraft_ready == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is not ready for {{ $labels.cluster }}/{{ $labels.channel }}. Its /channels/{{ $labels.channel }}/readyz says why."
      - alert: BinraftMemberBehind
        expr: max by (cluster, channel) (binraft_raft_commit_index offset 1m) - on (cluster, channel) group_right binraft_raft_applied_index > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.cluster }}/{{ $labels.channel }} lacks entries that were committed a minute ago."
      - alert: BinraftFrequentElections
        expr: delta(max by (cluster, channel) (binraft_raft_term)[15m:1m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} keeps electing leaders. Check its network and disks, or raise --election-timeout."
      - alert: BinraftSlowFsync
        expr: histogram_quantile(0.99, sum without (channel) (rate(binraft_fsync_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.member }} of {{ $labels.cluster }} take up to {{ $value | humanizeDuration }}."
      - alert: BinraftDiskFilling
        # Each channel reports its own log, and the same free space.
        expr: >-
          min without (channel) (binraft_disk_free_bytes)
          / (min without (channel) (binraft_disk_free_bytes) + sum without (channel) (binraft_disk_used_bytes)) < 0.15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.cluster }} is short of space. Free some, or lower the retention."
      - alert: BinraftDiskFull
        expr: max without (channel) (binraft_disk_full) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.cluster }} has left Raft in one channel or more, until its disk has space."
      - alert: BinraftLogDamaged
        expr: binraft_log_damaged == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The log of {{ $labels.member }} in {{ $labels.cluster }}/{{ $labels.channel }} is damaged, and no other member has mended it. `binraft status --channel {{ $labels.channel }}` says why."
      - alert: BinraftLogMended
        expr: sum without (channel) (binraft_log_mended_total) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} in {{ $labels.cluster }} has mended damage in its log since it started. Check its disk."
      - alert: BinraftReaderBehind
        expr: binraft_reader_lag_bytes > 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }}@{{ $labels.addr }} is {{ $value | humanize1024 }}B behind {{ $labels.cluster }}/{{ $labels.channel }}."
      - alert: BinraftClientsWaiting
        expr: binraft_router_waiting_connections > 0 and on (cluster, channel, member) binraft_router_open{port="write"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Clients wait at the write port of {{ $labels.member }} in {{ $labels.cluster }}/{{ $labels.channel }}. `binraft router --channel {{ $labels.channel }}` says why."
      - alert: BinraftRouterPortClosed
        expr: binraft_router_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.cluster }}/{{ $labels.channel }} cannot open its write port or read port. `binraft router --channel {{ $labels.channel }}` says why."

  # These series move with the leader. Dropping the member keeps an election from restarting an alert.
  - name: binraft-cluster
    rules:
      - alert: BinraftNotLossless
        expr: max by (cluster, channel) (binraft_source_semi_sync == 1 and binraft_source_lossless == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The source does not wait for {{ $labels.cluster }}/{{ $labels.channel }}, so its loss may lose commits. `binraft source status --channel {{ $labels.channel }}` says why."
      - alert: BinraftSourceDisconnected
        expr: max by (cluster, channel) (binraft_source_running == 1 and binraft_source_connected == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} cannot follow its source. `binraft source status --channel {{ $labels.channel }}` says why."
      - alert: BinraftSourceStopped
        # A channel that has never held a transaction is unused.
        expr: max by (cluster, channel) (binraft_source_running) == 0 and on (cluster, channel) binraft_ingest_transactions_total > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} follows no source, which may purge binlogs that the channel lacks."
      - alert: BinraftSourceRefused
        expr: max by (cluster, channel) (binraft_source_halted) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} has refused its source, and waits for an operator."
      - alert: BinraftIngestPaused
        expr: max by (cluster, channel) (binraft_source_paused) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} ingests nothing until a quorum's disks have space for it."
      - alert: BinraftSourceLag
        expr: max by (cluster, channel) (binraft_source_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} is {{ $value | humanizeDuration }} behind its source."
      - alert: BinraftSlowAcks
        expr: histogram_quantile(0.99, sum by (cluster, channel, le) (rate(binraft_ack_seconds_bucket[5m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The source's commits wait up to {{ $value | humanizeDuration }} for {{ $labels.cluster }}/{{ $labels.channel }}."
      - alert: BinraftFailoverStuck
        expr: max by (cluster, channel) (binraft_failover_running) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A failover of {{ $labels.cluster }}/{{ $labels.channel }} has not ended. See `binraft failover status --channel {{ $labels.channel }}`."
      - alert: BinraftNearHardCap
        expr: max by (cluster, channel) (binraft_retention_held_bytes / (binraft_retention_hard_cap_bytes > binraft_retention_size_bytes)) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} nears its hard cap, past which it purges history that a hold or a reader needs."
      - alert: BinraftHoldBroken
        expr: max by (cluster, channel, name) (binraft_hold_broken) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The hold {{ $labels.name }} needs history that {{ $labels.cluster }}/{{ $labels.channel }} cannot serve."
      - alert: BinraftArchiveFailing
        expr: max by (cluster, channel) (binraft_archive_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} cannot archive, and purges nothing until it can."
      - alert: BinraftJobFailed
        expr: max by (cluster, channel, name) (binraft_job_state{state="failed"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "The job {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} has failed."
      - alert: BinraftJobStalled
        expr: max by (cluster, channel, name) (binraft_job_state{state="pending"} == 1 or binraft_job_erring == 1 and on (cluster, channel, name) binraft_job_state{state="running"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The job {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} does not start, or keeps retrying."
      - alert: BinraftJobLag
        expr: max by (cluster, channel, name) (binraft_job_lag_seconds unless on (cluster, channel, name) binraft_job_state{state="paused"} == 1) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The job {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} is {{ $value | humanizeDuration }} behind."
      - alert: BinraftJobRejectsRows
        # increase() would miss the rows rejected before a job's first scrape.
        expr: >-
          max by (cluster, channel, name) (binraft_job_rows_rejected_total) > 0
          unless max by (cluster, channel, name) (binraft_job_rows_rejected_total) == max by (cluster, channel, name) (binraft_job_rows_rejected_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "The job {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} has rejected rows."
      - alert: BinraftSubscriptionFailed
        expr: max by (cluster, channel, name) (binraft_subscription_failed) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The subscription {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} has failed."
      - alert: BinraftSubscriptionLag
        expr: max by (cluster, channel, name) (binraft_subscription_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The subscription {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} is {{ $value | humanizeDuration }} behind. Check its consumer, or delete it."
      - alert: BinraftSubscriptionWaiting
        expr: max by (cluster, channel, name) (binraft_subscription_waiting) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The subscription {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} waits for memory. Raise --subscription-memory."

  # These come from the leader too. An instance in maintenance raises no alert of its own.
  - name: binraft-instances
    rules:
      - alert: BinraftSourceDead
        expr: >-
          max by (cluster, channel, name) (binraft_instance_state{role="source", state="unreachable"}) == 1
          unless on (cluster, channel, name) binraft_instance_maintenance == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The source {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} does not answer, and has not been replaced. See `binraft events --channel {{ $labels.channel }}`."
      - alert: BinraftSourceCannotCommit
        expr: >-
          max by (cluster, channel, name) (binraft_instance_state{role="source", state=~"broken|fenced"}) == 1
          unless on (cluster, channel, name) binraft_instance_maintenance == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The source {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} answers but takes no writes. `binraft instance list --channel {{ $labels.channel }}` says why."
      - alert: BinraftReplicaBroken
        expr: >-
          max by (cluster, channel, name) (binraft_instance_state{role="replica", state="broken"}) == 1
          unless on (cluster, channel, name) binraft_instance_maintenance == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} does not replicate. `binraft instance list --channel {{ $labels.channel }}` says why."
      - alert: BinraftReplicaDiverged
        expr: >-
          max by (cluster, channel, name) (binraft_instance_state{role="replica", state="diverged"}) == 1
          unless on (cluster, channel, name) binraft_instance_maintenance == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has transactions that {{ $labels.cluster }}/{{ $labels.channel }} never had. See `binraft instance errant {{ $labels.name }} --channel {{ $labels.channel }}`, then rejoin it with --clone."
      - alert: BinraftReplicaGone
        expr: >-
          max by (cluster, channel, name) (binraft_instance_state{role="replica", state="unreachable"}) == 1
          unless on (cluster, channel, name) binraft_instance_maintenance == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} does not answer."
      - alert: BinraftReplicaLagging
        expr: >-
          max by (cluster, channel, name) (binraft_instance_state{role="replica", state="lagging"}) == 1
          unless on (cluster, channel, name) binraft_instance_maintenance == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.name }} of {{ $labels.cluster }}/{{ $labels.channel }} lags by more than max_lag, so it gets no new reads."
      - alert: BinraftFailoverNotReady
        # Longer than the default cooldown, during which a channel is not ready.
        expr: max by (cluster, channel) (binraft_failover_auto == 1 and binraft_failover_ready == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} would not replace its source if that died. `binraft failover policy --channel {{ $labels.channel }}` says why."
      - alert: BinraftFailedOver
        expr: time() - max by (cluster, channel) (binraft_failover_last_automatic_timestamp_seconds) < 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.channel }} has had an automatic failover. See `binraft events --channel {{ $labels.channel }}`."
