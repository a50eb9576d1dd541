# Scrapes the door of docker-compose.yml. Make its token with: chiefbus token add prometheus --metrics
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: chiefbus
    authorization:
      credentials_file: /etc/prometheus/token
    static_configs:
      - targets: ["door:8000"]
