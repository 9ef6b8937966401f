# Rensou on one machine: see docs/deployment.md. RENSOU_API_KEY and REDIS_PASSWORD are required.
name: rensou

x-container: &container
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-service: &service
  <<: *container
  # Each service gets its own tag of the same layers, and its health check from the Dockerfile.
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  volumes: [/tmp]
  stop_grace_period: 30s
  environment:
    RENSOU_API_KEY: ${RENSOU_API_KEY:?set it to the output of openssl rand -hex 32}
    RENSOU_KAFKA: kafka:9092
    RENSOU_REDIS: redis://:${REDIS_PASSWORD:?set it to the output of openssl rand -hex 32}@redis:6379
    RENSOU_CORS_ORIGINS: ${RENSOU_CORS_ORIGINS:-}
    RENSOU_PARTITIONS: ${RENSOU_PARTITIONS:-4}
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  gateway:
    <<: *container
    image: nginxinc/nginx-unprivileged:1.30-alpine
    ports: ["127.0.0.1:${RENSOU_PORT:-8750}:8750"]
    environment:
      NGINX_ENTRYPOINT_LOCAL_RESOLVERS: "1"
      GATEWAY_INGEST: ingest:8750
      GATEWAY_RECOMMENDER: recommender:8750
      GATEWAY_COLLECTOR: collector:8750
    volumes:
      - ./deploy/gateway.conf.template:/etc/nginx/templates/default.conf.template:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8750/healthz"]
      interval: 10s
      start_period: 5m
    depends_on: [ingest, recommender, collector]

  ingest:
    <<: *service
    command: [run, ingest]

  cluster-stats:
    <<: *service
    command: [run, cluster-stats]

  usermodel:
    <<: *service
    command: [run, usermodel]

  recommender:
    <<: *service
    command: [run, recommender]

  trainer:
    <<: *service
    command: [run, trainer]

  collector:
    <<: *service
    command: [run, collector]

  kafka:
    <<: *container
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # With one replica, an acknowledged event survives a power cut only if it is flushed to disk.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_HEAP_OPTS: -Xms256m -Xmx768m
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 2m

  redis:
    <<: *container
    image: valkey/valkey:9.1
    user: valkey
    command:
      - valkey-server
      - --appendonly
      - "yes"
      - --maxmemory
      - ${REDIS_MAXMEMORY:-4gb}
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?set it to the output of openssl rand -hex 32}
    environment:
      VALKEYCLI_AUTH: ${REDIS_PASSWORD:?set it to the output of openssl rand -hex 32}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, valkey-cli, -e, ping]
      interval: 5s
      start_period: 2m

  # With `--profile monitoring`: see docs/monitoring.md.
  prometheus:
    <<: *container
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    secrets: [metrics-token]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *container
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:${GRAFANA_PORT:-8751}:3000"]
    # Compose checks required variables even without the profile, so this one is checked here.
    entrypoint:
      - sh
      - -c
      - ': "$${GF_SECURITY_ADMIN_PASSWORD:?set GRAFANA_PASSWORD}" && exec /run.sh'
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/rensou.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]

secrets:
  metrics-token:
    environment: METRICS_TOKEN

volumes:
  kafka:
  redis:
  prometheus:
  grafana:
