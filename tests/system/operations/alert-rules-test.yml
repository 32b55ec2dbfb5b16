# For `promtool test rules`: each rule fires when it should, and not before.
rule_files: [../../../monitor_app/packaging/alert-rules.yml]
evaluation_interval: 1m
tests:
  - name: a healthy pod is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="hcomm-monitor"}', values: 1x70}
      - {series: hcomm_monitor_devices, values: 100x70}
      - {series: hcomm_monitor_devices_measured, values: 90x70}
      - {series: hcomm_monitor_incidents_unlisted, values: 0x70}
      - {series: hcomm_monitor_start_time_seconds, values: 0x70}
      - {series: hcomm_monitor_turns_total, values: 0+60x70}
      - {series: hcomm_monitor_last_turn_timestamp_seconds, values: 0+60x70}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 65m, exp_samples: []}

  - name: faults fire at once, and the rest after five minutes
    interval: 1m
    input_series:
      - {series: 'hcomm_monitor_incident_start_time_seconds{kind="down"}', values: 5x10}
      - {series: 'hcomm_monitor_incident_start_time_seconds{kind="loss"}', values: 5x10}
      - {series: 'hcomm_monitor_incident_start_time_seconds{kind="latency"}', values: 5x10}
      - {series: 'hcomm_monitor_incident_start_time_seconds{kind="capacity"}', values: 5x10}
      - {series: 'hcomm_monitor_incident_start_time_seconds{kind="congestion"}', values: 5x10}
      - {series: 'hcomm_monitor_incident_start_time_seconds{kind="config"}', values: 5x10}
      - {series: 'hcomm_monitor_incident_start_time_seconds{kind="unmeasured"}', values: 5x10}
      - {series: hcomm_monitor_incidents_unlisted, values: 3x10}
      - {series: hcomm_monitor_devices, values: 100x10}
      - {series: hcomm_monitor_devices_measured, values: 89x10}
      - {series: 'up{job="hcomm-monitor"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="HcommLinkDown"}', value: 1}
          - {labels: '{alertname="HcommLinkLoss"}', value: 1}
          - {labels: '{alertname="HcommLinkSlow"}', value: 1}
          - {labels: '{alertname="HcommFabricDegraded"}', value: 3}
          - {labels: '{alertname="HcommManyIncidents"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"Hcomm(Link|Fabric|Many).*"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="HcommUnmeasured"}', value: 1}
          - {labels: '{alertname="HcommCoverageLow"}', value: 1}
          - {labels: '{alertname="HcommMonitorDown"}', value: 1}

  - name: a controller that stops turning, and one that never starts
    interval: 1m
    input_series:
      - {series: 'hcomm_monitor_last_turn_timestamp_seconds{instance="stopped"}', values: 0x70}
      - {series: 'hcomm_monitor_start_time_seconds{instance="unstarted"}', values: 0x70}
      - {series: 'hcomm_monitor_turns_total{instance="unstarted"}', values: 0x70}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count(ALERTS{alertname="HcommMonitorStalled"})
        eval_time: 12m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="HcommMonitorStalled"})
        eval_time: 62m
        exp_samples: [{labels: '{}', value: 2}]
