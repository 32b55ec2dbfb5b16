install(FILES alert-rules.yml grafana-dashboard.json hcomm-agent.service hcomm-monitor@.service prometheus.yml
        DESTINATION share/hcomm-nic/operations COMPONENT monitor)
