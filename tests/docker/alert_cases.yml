# For `promtool test rules`. Each case names every alert that fires, so it also shows that the others are quiet.
rule_files: [../../docker/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a release ages
    interval: 1m
    input_series:
      - {series: 'faircda_release_created_timestamp_seconds', values: -126000x90}
    promql_expr_test:
      - {expr: &firing 'max by (__name__, alertname) (ALERTS{alertstate="firing"})', eval_time: 55m, exp_samples: []}
      - expr: *firing
        eval_time: 75m
        exp_samples:
          - {labels: 'ALERTS{alertname="StaleRelease"}', value: 1}

  - name: a retrain fails after a success that followed a failure
    interval: 1m
    input_series:
      - {series: 'faircda_retrain_last_success_timestamp_seconds', values: 200x20}
      - {series: 'faircda_retrain_last_failure_timestamp_seconds', values: 100x9 300x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: 'ALERTS{alertname="RetrainFailed"}', value: 1}

  - name: a worker refuses a release
    interval: 1m
    input_series:
      - {series: 'faircda_release_errors_total', values: 0x9 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: 'ALERTS{alertname="ReleaseRefused"}', value: 1}

  - name: the fair arm's offline gap passes the budget, as the others always did
    interval: 1m
    input_series:
      - {series: 'faircda_offline_delta_eo_budget', values: 0.04x40}
      - {series: 'faircda_delta_eo{arm="baseline",source="offline"}', values: 0.16x40}
      - {series: 'faircda_delta_eo{arm="fair_cda",source="online"}', values: 0.2x40}
      - {series: 'faircda_delta_eo{arm="fair_cda",source="offline"}', values: 0.03x19 0.05x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: 'ALERTS{alertname="OfflineGapOverBudget"}', value: 1}

  - name: a variant misses its parity while its gap is fine
    interval: 1m
    input_series:
      - {series: 'faircda_offline_limit_missed{arm="strict",limit="max_gap_share"}', values: 0x40}
      - {series: 'faircda_offline_limit_missed{arm="strict",limit="min_parity"}', values: 0x19 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: 'ALERTS{alertname="BudgetMissed"}', value: 1}

  - name: a release goes live with one arm like the control and another gone
    interval: 1m
    input_series:
      - {series: 'faircda_arm_identical{experiment="e",arm="fair_cda"}', values: 0x9 1x10}
      - {series: 'faircda_arm_missing{experiment="e",arm="strict"}', values: 0x9 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: 'ALERTS{alertname="IdenticalArms"}', value: 1}
          - {labels: 'ALERTS{alertname="MissingArm"}', value: 1}

  - name: the running experiment goes wrong, and a stopped one is left alone
    interval: 1m
    input_series:
      - {series: 'faircda_experiment_running{experiment="old"}', values: 0x20}
      - {series: 'faircda_sample_ratio_mismatch{experiment="old"}', values: 1x20}
      - {series: 'faircda_arm_verdict{experiment="old",arm="fair_cda",verdict="harmful"}', values: 1x20}
      - {series: 'faircda_experiment_running{experiment="new"}', values: 1x20}
      - {series: 'faircda_sample_ratio_mismatch{experiment="new"}', values: 0x9 1x10}
      - {series: 'faircda_arm_verdict{experiment="new",arm="fair_cda",verdict="ship"}', values: 1x20}
      - {series: 'faircda_arm_verdict{experiment="new",arm="strict",verdict="harmful"}', values: 0x9 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: 'ALERTS{alertname="SampleRatioMismatch"}', value: 1}
          - {labels: 'ALERTS{alertname="HarmfulArm"}', value: 1}

  - name: clicks stop matching, as two replicas report
    interval: 1m
    input_series:
      - {series: 'faircda_posted_clicks_total{experiment="e",request_id="given",instance="a"}', values: 0+100x60}
      - {series: 'faircda_posted_clicks_total{experiment="e",request_id="given",instance="b"}', values: 0+100x60}
      - {series: 'faircda_matched_clicks_total{experiment="e",instance="a"}', values: 0+95x30 2850x29}
      - {series: 'faircda_matched_clicks_total{experiment="e",instance="b"}', values: 0+95x30 2850x29}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: 'ALERTS{alertname="UnmatchedClicks"}', value: 1}

  - name: the site never sends a request id
    interval: 1m
    input_series:
      - {series: 'faircda_posted_clicks_total{experiment="e",request_id="given"}', values: 0x60}
      - {series: 'faircda_posted_clicks_total{experiment="e",request_id="none"}', values: 0+2x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="ClicksLackRequestIds"}', value: 1}

  - name: the service goes down
    interval: 1m
    input_series:
      - {series: 'up{job="faircda"}', values: 1x9 0x10}
      - {series: 'faircda_ledger_lag_seconds', values: 1x9 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: 'ALERTS{alertname="ServiceDown"}', value: 1}

  - name: the ledger stops
    interval: 1m
    input_series:
      - {series: 'up{job="faircda"}', values: 1x20}
      - {series: 'faircda_ledger_lag_seconds', values: 1x9 61+60x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: 'ALERTS{alertname="LedgerLag"}', value: 1}

  - name: the store goes down
    interval: 1m
    input_series:
      - {series: 'up{job="faircda"}', values: 1x20}
      - {series: 'faircda_ledger_lag_seconds', values: 1x9 stale}
      - {series: 'faircda_store_errors_total', values: 1x9 5+50x10}
      - {series: 'faircda_lists_dropped_total{reason="buffer"}', values: 0x14 10+10x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: 'ALERTS{alertname="LedgerLag"}', value: 1}
          - {labels: 'ALERTS{alertname="StoreErrors"}', value: 1}
          - {labels: 'ALERTS{alertname="ListsDropped"}', value: 1}

  - name: server errors rise, and callers' errors do not count
    interval: 1m
    input_series:
      - {series: 'faircda_request_seconds_count{status="200"}', values: 0+1000x30}
      - {series: 'faircda_request_seconds_count{status="422"}', values: 0+500x30}
      - {series: 'faircda_request_seconds_count{status="503"}', values: 0+5x14 170+100x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 23m
        exp_samples:
          - {labels: 'ALERTS{alertname="HighErrorRate"}', value: 1}

  - name: lists become slow
    interval: 1m
    input_series:
      - {series: 'faircda_request_seconds_bucket{route="/recommend/{user_id}",le="0.05"}', values: 0+1000x14 14900+900x25}
      - {series: 'faircda_request_seconds_bucket{route="/recommend/{user_id}",le="0.25"}', values: 0+1000x40}
      - {series: 'faircda_request_seconds_bucket{route="/recommend/{user_id}",le="+Inf"}', values: 0+1000x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: 'ALERTS{alertname="HighLatency"}', value: 1}

  - name: one of three arms slips, with no experiment running
    interval: 1m
    input_series:
      - {series: 'faircda_exposure_slipped{arm="baseline"}', values: 0x60}
      - {series: 'faircda_exposure_slipped{arm="strict"}', values: 0x10 1x50}
      - {series: 'faircda_floors_slipped{arm="fair_cda"}', values: 0x10 1x5 0x45}
      - {series: 'faircda_floors_slipped{arm="strict"}', values: 0x10 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 35m, exp_samples: []}
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="ExposureSlipped"}', value: 1}
          - {labels: 'ALERTS{alertname="FloorsSlipped"}', value: 1}
