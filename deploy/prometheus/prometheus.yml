# For the Compose file. Elsewhere, keep the job's name, which one alert relies on.
global:
  scrape_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: offloader
    static_configs:
      - targets: ["offloader:8090"]
