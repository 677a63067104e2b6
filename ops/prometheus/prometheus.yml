global:
  # Short, so that the sample dashboard moves as you watch. The rules also work at 15s or 30s.
  scrape_interval: 2s
  evaluation_interval: 2s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: streamwood
    dns_sd_configs:
      # Compose answers a service's name with the address of each replica.
      - names: [review, risk]
        type: A
        port: 9464
        refresh_interval: 5s
