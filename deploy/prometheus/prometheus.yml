global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: rensou
    authorization:
      credentials_file: /run/secrets/metrics-token
    # Scrape each replica directly: the gateway would route a scrape to an arbitrary recommender.
    dns_sd_configs:
      - names: [ingest, cluster-stats, usermodel, recommender, trainer, collector]
        type: A
        port: 8750
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: component
