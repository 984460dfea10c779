# Prometheus's alert rules for shufflefs. They expect every node to be scraped under the job
# "shufflefs". `promtool test rules alerts_test.yml` tests them.
groups:
  - name: shufflefs
    rules:
      - alert: ShufflefsNodeDown
        expr: up{job="shufflefs"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: ShufflefsTrackerUnreachable
        expr: shufflefs_tracker_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot reach the tracker"}
      - alert: ShufflefsTrackerFlapping
        expr: max by (job) (increase(shufflefs_tracker_failovers_total[30m])) > 2.5
        labels: {severity: warning}
        annotations: {summary: "The tracker keeps changing; check etcd and the network"}
      - alert: ShufflefsMapsLost
        expr: max by (job) (shufflefs_lost_maps) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} maps have no sound copy"}
      - alert: ShufflefsMapsUnderReplicated
        expr: max by (job) (shufflefs_under_replicated_maps) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} maps have too few copies"}
      - alert: ShufflefsDiskBroken
        expr: shufflefs_disk_ok == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Disk {{ $labels.disk }} of {{ $labels.instance }} has failed or is read-only"}
      - alert: ShufflefsDiskFilling
        expr: shufflefs_disk_free_bytes / shufflefs_disk_size_bytes < 0.1 and shufflefs_disk_ok == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Disk {{ $labels.disk }} of {{ $labels.instance }} has less than 10% free"}
      - alert: ShufflefsCommitsSlow
        expr: histogram_quantile(0.9, rate(shufflefs_commit_seconds_bucket[10m])) > 30
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A tenth of the commits on {{ $labels.instance }} take over 30 s"}
      - alert: ShufflefsFetchesSlow
        expr: histogram_quantile(0.9, rate(shufflefs_fetch_seconds_bucket[10m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A tenth of the fetches by {{ $labels.instance }} take over 5 s"}
