# Two sample models on a drifting stream. `docker compose up`, then open http://localhost:3000.
# The scenario test's local launcher (ops/stack/local.py) starts its processes from this file too.

x-image: &image
  build:
    context: .
    dockerfile: ops/Dockerfile
  init: true
  restart: unless-stopped

x-worker: &worker
  <<: *image
  command: [run]
  stop_grace_period: 30s # for a last snapshot
  depends_on:
    kafka: { condition: service_healthy }

x-settings: &settings
  STREAMWOOD_BROKERS: kafka:19092
  STREAMWOOD_MODEL_MEMORY_MB: "16"
  STREAMWOOD_SNAPSHOT_SECONDS: "5"

services:
  kafka:
    image: apache/kafka:4.3.1
    volumes:
      - ./ops/broker/server.properties:/mnt/shared/config/server.properties:ro
    environment:
      KAFKA_LISTENERS: PLAINTEXT://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The sample stream never ends, so each partition is capped at about 320 MiB.
      KAFKA_LOG_RETENTION_BYTES: "268435456"
      KAFKA_LOG_SEGMENT_BYTES: "67108864"
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 10s
      timeout: 20s
      retries: 12

  # Classification: does a payment need a review? Try `docker compose up -d --scale review=3`.
  review:
    <<: *worker
    deploy: { replicas: 2 }
    environment:
      <<: *settings
      STREAMWOOD_NAME: review
      STREAMWOOD_TARGET: review
      STREAMWOOD_TASK: classification
      STREAMWOOD_SHARDS: "2"

  # Regression: how risky is it?
  risk:
    <<: *worker
    deploy: { replicas: 1 }
    environment:
      <<: *settings
      STREAMWOOD_NAME: risk
      STREAMWOOD_TARGET: risk
      STREAMWOOD_TASK: regression

  producer:
    <<: *image
    entrypoint: [python, /opt/sample/producer.py]
    command: [--brokers, "kafka:19092"]
    volumes:
      - ./ops/stack/producer.py:/opt/sample/producer.py:ro
    healthcheck: { disable: true }
    depends_on: # they create the topics
      review: { condition: service_healthy }
      risk: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.13.1
    volumes:
      - ./ops/prometheus:/etc/prometheus:ro
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090

  grafana:
    image: grafana/grafana:13.2.3
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamwood.json
    volumes:
      - ./ops/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./ops/grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    depends_on: [prometheus]
