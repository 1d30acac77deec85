# An example for Prometheus. The alerts and the dashboard go by the job's name and the label `site`.

global:
  scrape_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: sluicegate
    # Where the admin port has a token, this file holds admin.read_token:
    # authorization:
    #   credentials_file: /etc/prometheus/sluicegate-token
    static_configs:
      - labels: {site: primary}
        targets: ["127.0.0.1:9641"]
      - labels: {site: secondary}
        targets: ["127.0.0.1:9642"]
