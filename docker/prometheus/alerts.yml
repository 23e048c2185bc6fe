# Every replica exports the same figures of the ledger, so those take max. Workers' own figures take sum.
groups:
  - name: releases
    rules:
      - alert: StaleRelease
        expr: time() - min(faircda_release_created_timestamp_seconds) > 36 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A live release is over 36 hours old. Check the nightly job, and whether a rollback holds.
      - alert: RetrainFailed
        expr: >
          max(faircda_retrain_last_failure_timestamp_seconds)
          > max(faircda_retrain_last_success_timestamp_seconds)
        labels: {severity: warning}
        annotations:
          summary: The last retrain failed, and the earlier release is still live. Read the job's log.
      - alert: ReleaseRefused
        expr: sum(increase(faircda_release_errors_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A worker refused a damaged release, and serves the one before. Retrain or roll back.
      - alert: OfflineGapOverBudget
        expr: max(faircda_delta_eo{arm="fair_cda",source="offline"}) > max(faircda_offline_delta_eo_budget)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The fair arm's gap on held-out events is over its budget. Read the release's report.
      - alert: BudgetMissed
        expr: max by (arm, limit) (faircda_offline_limit_missed) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The arm {{ $labels.arm }} misses {{ $labels.limit }} by more than noise. Read the release's report.

  - name: experiment
    rules:
      - alert: SampleRatioMismatch
        expr: max by (experiment) (faircda_sample_ratio_mismatch * faircda_experiment_running) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The arms' shares of users are not those of the design, so the verdict is invalid.
      - alert: HarmfulArm
        expr: >
          max by (experiment, arm) (faircda_arm_verdict{verdict="harmful"}) == 1
          and on (experiment) faircda_experiment_running == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The arm {{ $labels.arm }} is proven to cost more than the margin, or to be less fair. Consider stopping.
      - alert: IdenticalArms
        expr: max by (experiment, arm) (faircda_arm_identical) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The live release serves {{ $labels.arm }} as it serves the control, so the test measures nothing. Read the release's report, or roll back.
      - alert: MissingArm
        expr: max by (experiment, arm) (faircda_arm_missing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The live release has no arm {{ $labels.arm }}, so nobody is counted. Retrain with it, or roll back.
      - alert: UnmatchedClicks
        expr: >
          sum(max by (experiment) (increase(faircda_matched_clicks_total[1h])))
          < 0.9 * (sum(max by (experiment) (increase(faircda_posted_clicks_total{request_id="given"}[1h]))) > 50)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the clicks that name a list match none. Check the ids that the site sends.
      - alert: ClicksLackRequestIds
        expr: >
          sum(increase(faircda_posted_clicks_total{request_id="given"}[1h])) == 0
          and sum(max by (experiment) (increase(faircda_posted_clicks_total{request_id="none"}[1h]))) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No click carries a request_id, so none counts toward CTR.

  - name: suppliers
    rules:
      - alert: ExposureSlipped
        expr: max by (arm) (faircda_exposure_slipped) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Smaller suppliers' exposure in {{ $labels.arm }} has fallen by over a fifth. Read the release's report, or roll back.
      - alert: FloorsSlipped
        expr: max by (arm) (faircda_floors_slipped) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the suppliers are clearly under their floor in {{ $labels.arm }}. See /dashboard/suppliers.

  - name: service
    rules:
      - alert: ServiceDown
        expr: up{job="faircda"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot read this replica's /metrics. Check the process and the key.
      - alert: LedgerLag
        expr: min(faircda_ledger_lag_seconds) > 60 or (absent(faircda_ledger_lag_seconds) and max(up{job="faircda"}) == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The figures are over a minute old, or missing. Lists are lost once the backlog is full.
      - alert: ListsDropped
        expr: sum(increase(faircda_lists_dropped_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Served lists are being lost. Bring back the store or the ledger.
      - alert: StoreErrors
        expr: sum(increase(faircda_store_errors_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Calls to the store keep failing. Lists are still served, and feedback is refused.
      - alert: HighErrorRate
        expr: >
          sum(rate(faircda_request_seconds_count{status=~"5.."}[5m]))
          > 0.01 * sum(rate(faircda_request_seconds_count[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests end in a server error.
      - alert: HighLatency
        expr: >
          histogram_quantile(0.99, sum by (le) (rate(faircda_request_seconds_bucket{route=~"/recommend.*"}[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One list in a hundred takes over 50 ms. Add workers, or check the store.
