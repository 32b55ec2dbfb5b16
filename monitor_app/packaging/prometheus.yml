# One controller for each pod, all feeding one Prometheus. The rules and the dashboard expect the job name
# and the label "cluster_pod"; "pod" is left to Kubernetes.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alert-rules.yml

scrape_configs:
  - job_name: hcomm-monitor
    static_configs:
      - targets: ["controller-a.example:9810"]
        labels: {cluster_pod: a}
      - targets: ["controller-b.example:9810"]
        labels: {cluster_pod: b}
