# Overrides docker-compose.yml so that tests on the host can connect to its broker.
services:
  kafka:
    restart: "no"
    ports:
      - "127.0.0.1:${TEST_KAFKA_PORT:?}:9094"
    environment:
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093,TESTS://:9094
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,TESTS://127.0.0.1:${TEST_KAFKA_PORT:?}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TESTS:PLAINTEXT
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
