# In each test, node a is in trouble and node b only nearly.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="shufflefs", instance="a"}', values: 1 0 0 0}
      - {series: 'up{job="shufflefs", instance="b"}', values: 1 0 1 0}
      - {series: 'shufflefs_tracker_up{instance="a"}', values: 1 1 0 0}
      - {series: 'shufflefs_tracker_up{instance="b"}', values: 1 0 1 0}
    alert_rule_test:
      - alertname: ShufflefsNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: shufflefs, instance: a}
            exp_annotations: {summary: a does not answer}
      - alertname: ShufflefsTrackerUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a cannot reach the tracker}

  - interval: 1m
    input_series:
      - {series: 'shufflefs_tracker_failovers_total{job="j", instance="a"}', values: 0x30 1x10 2 3x5}
      - {series: 'shufflefs_lost_maps{job="j", instance="a"}', values: 0 7 7 0}
      - {series: 'shufflefs_lost_maps{job="j", instance="b"}', values: 0x3}
      - {series: 'shufflefs_under_replicated_maps{job="j", instance="a"}', values: 4x20}
    alert_rule_test:
      - {alertname: ShufflefsTrackerFlapping, eval_time: 40m}
      - alertname: ShufflefsTrackerFlapping
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: j}
            exp_annotations: {summary: The tracker keeps changing; check etcd and the network}
      - alertname: ShufflefsMapsLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: j}
            exp_annotations: {summary: 7 maps have no sound copy}
      - {alertname: ShufflefsMapsLost, eval_time: 3m}
      - {alertname: ShufflefsMapsUnderReplicated, eval_time: 10m}
      - alertname: ShufflefsMapsUnderReplicated
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: j}
            exp_annotations: {summary: 4 maps have too few copies}

  - interval: 1m
    input_series:
      - {series: 'shufflefs_disk_ok{instance="a", disk="0"}', values: 1x6}
      - {series: 'shufflefs_disk_size_bytes{instance="a", disk="0"}', values: 100x6}
      - {series: 'shufflefs_disk_free_bytes{instance="a", disk="0"}', values: 9x6}
      - {series: 'shufflefs_disk_ok{instance="a", disk="1"}', values: 0x6}
      - {series: 'shufflefs_disk_size_bytes{instance="a", disk="1"}', values: 100x6}
      - {series: 'shufflefs_disk_free_bytes{instance="a", disk="1"}', values: 0x6}
      - {series: 'shufflefs_disk_ok{instance="b", disk="0"}', values: 1x6}
      - {series: 'shufflefs_disk_size_bytes{instance="b", disk="0"}', values: 100x6}
      - {series: 'shufflefs_disk_free_bytes{instance="b", disk="0"}', values: 11x6}
    alert_rule_test:
      - alertname: ShufflefsDiskFilling
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, disk: "0"}
            exp_annotations: {summary: Disk 0 of a has less than 10% free}
      - alertname: ShufflefsDiskBroken
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, disk: "1"}
            exp_annotations: {summary: Disk 1 of a has failed or is read-only}

  - interval: 1m
    input_series:
      - {series: 'shufflefs_commit_seconds_bucket{instance="a", le="30"}', values: 0+80x15}
      - {series: 'shufflefs_commit_seconds_bucket{instance="a", le="120"}', values: 0+100x15}
      - {series: 'shufflefs_commit_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x15}
      - {series: 'shufflefs_commit_seconds_bucket{instance="b", le="30"}', values: 0+95x15}
      - {series: 'shufflefs_commit_seconds_bucket{instance="b", le="120"}', values: 0+100x15}
      - {series: 'shufflefs_commit_seconds_bucket{instance="b", le="+Inf"}', values: 0+100x15}
      - {series: 'shufflefs_fetch_seconds_bucket{instance="a", le="5"}', values: 0+80x15}
      - {series: 'shufflefs_fetch_seconds_bucket{instance="a", le="10"}', values: 0+100x15}
      - {series: 'shufflefs_fetch_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x15}
      - {series: 'shufflefs_fetch_seconds_bucket{instance="b", le="5"}', values: 0+95x15}
      - {series: 'shufflefs_fetch_seconds_bucket{instance="b", le="10"}', values: 0+100x15}
      - {series: 'shufflefs_fetch_seconds_bucket{instance="b", le="+Inf"}', values: 0+100x15}
    alert_rule_test:
      - alertname: ShufflefsCommitsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A tenth of the commits on a take over 30 s}
      - alertname: ShufflefsFetchesSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A tenth of the fetches by a take over 5 s}
