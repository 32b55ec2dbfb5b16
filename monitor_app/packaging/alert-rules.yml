# The controller has already weighed the evidence for an incident, so faults fire without a further wait.
groups:
  - name: hcomm-monitor
    rules:
      - alert: HcommLinkDown
        expr: hcomm_monitor_incident_start_time_seconds{kind="down"}
        labels: {severity: critical}
        annotations:
          summary: "Down: {{ $labels.layer }} {{ $labels.place }}"
          description: "No probe gets through. Check the cable, the port and the device."

      - alert: HcommLinkLoss
        expr: hcomm_monitor_incident_start_time_seconds{kind="loss"}
        labels: {severity: critical}
        annotations:
          summary: "Packet loss: {{ $labels.layer }} {{ $labels.place }}"
          description: "Run hcomm-monitor report on {{ $labels.instance }} for the suspects and the evidence."

      - alert: HcommLinkSlow
        expr: hcomm_monitor_incident_start_time_seconds{kind="latency"}
        labels: {severity: warning}
        annotations:
          summary: "Added delay: {{ $labels.layer }} {{ $labels.place }}"
          description: "Run hcomm-monitor report on {{ $labels.instance }} for the suspects and the evidence."

      - alert: HcommFabricDegraded
        expr: hcomm_monitor_incident_start_time_seconds{kind=~"capacity|congestion|config"}
        labels: {severity: warning}
        annotations:
          summary: "A fault of {{ $labels.kind }}: {{ $labels.layer }} {{ $labels.place }}"
          description: "Run hcomm-monitor report on {{ $labels.instance }} for the suspects and the evidence."

      - alert: HcommUnmeasured
        expr: hcomm_monitor_incident_start_time_seconds{kind="unmeasured"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Not measured: {{ $labels.layer }} {{ $labels.place }}"
          description: "This is not loss. Run hcomm-monitor deploy status."

      - alert: HcommManyIncidents
        expr: hcomm_monitor_incidents_unlisted > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} more incidents than have alerts of their own"
          description: "All of them are in alerts.jsonl on {{ $labels.instance }}."

      - alert: HcommCoverageLow
        expr: hcomm_monitor_devices_measured / hcomm_monitor_devices < 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the devices are measured"
          description: "Faults can go unseen. Run hcomm-monitor deploy status."

      - alert: HcommMonitorStalled
        expr: >-
          time() - hcomm_monitor_last_turn_timestamp_seconds > 600
          or (time() - hcomm_monitor_start_time_seconds > 3600 and hcomm_monitor_turns_total == 0)
        labels: {severity: critical}
        annotations:
          summary: "The controller {{ $labels.instance }} finishes no turns"
          description: "Its figures are old. Read its log."

      - alert: HcommMonitorDown
        expr: up{job="hcomm-monitor"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The controller {{ $labels.instance }} cannot be scraped"
          description: "Its pod is not watched, and its link alerts have ended without a repair."
