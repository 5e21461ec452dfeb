global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Under Compose, and for a headless Service, a name resolves to every replica.
scrape_configs:
  - job_name: mosey-scheduler
    authorization: { credentials_file: /keys/operator }
    dns_sd_configs: [{ names: [scheduler], type: A, port: 7474, refresh_interval: 10s }]
  - job_name: mosey-worker
    authorization: { credentials_file: /keys/operator }
    dns_sd_configs: [{ names: [worker], type: A, port: 7475, refresh_interval: 10s }]
