# The whole system, fed by the simulator. Choose two secrets, which Compose reads from .env, and start it:
#   (umask 077; set -C; printf 'API_TOKEN=%s\nSTORE_PASSWORD=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) >.env)
#   docker compose up --build
# For real data set CLOUD_URL, CLOUD_USER and CLOUD_PASSWORD, edit examples/compose.yaml, and add `--project-name real`,
# so that it gets volumes of its own.
name: threatweir

services:
  threatweir:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 3m
    environment:
      API_TOKEN: ${API_TOKEN:?choose a token for the HTTP server}
      CLOUD_URL: ${CLOUD_URL:-http://simulator:8481}
      CLOUD_USER: ${CLOUD_USER:-simulated}
      CLOUD_PASSWORD: ${CLOUD_PASSWORD:-not-a-secret}
      # Only the simulator may be sent a password in clear.
      CLOUD_IS_SIMULATED: ${CLOUD_URL:+false}
      # Postgres is reached only over Compose's own network, within this machine.
      DATABASE_URL: postgres://threatweir:${STORE_PASSWORD:?choose a password for the stores}@postgres/threatweir?sslmode=disable
      KAFKA_BROKER: kafka:9092
      S3_ENDPOINT: http://s3:9000
      AWS_ACCESS_KEY_ID: threatweir
      AWS_SECRET_ACCESS_KEY: &password ${STORE_PASSWORD:?choose a password of 8 or more letters and digits for Postgres and MinIO}
    ports: ["127.0.0.1:8480:8480"]
    volumes:
      - ./examples/compose.yaml:/etc/threatweir/threatweir.yaml:ro
      - threatweir:/var/lib/threatweir
    depends_on:
      postgres: { condition: service_healthy }
      kafka: { condition: service_healthy }
      simulator: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }

  simulator:
    build: .
    init: true
    restart: unless-stopped
    command: [simulate, --listen, "0.0.0.0:8481"]
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8481/').then(() => process.exit(0))"]
      interval: 5s

  postgres:
    image: postgres:17.6-bookworm
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: threatweir
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, threatweir]
      interval: 5s
      retries: 20

  kafka:
    image: apache/kafka:4.2.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 10s
      timeout: 20s
      retries: 20

  s3:
    image: &minio quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: threatweir
      MINIO_ROOT_PASSWORD: *password
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      retries: 20

  bucket:
    image: *minio
    entrypoint: [mc, mb, --ignore-existing, store/intel]
    environment:
      MC_HOST_store: http://threatweir:${STORE_PASSWORD:?choose a password for the stores}@s3:9000
    depends_on:
      s3: { condition: service_healthy }

volumes:
  threatweir:
  postgres:
  kafka:
  s3:
