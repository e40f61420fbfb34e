# For ReversingLabs Spectra Intelligence and Spectra Detect, on Kafka, PostgreSQL and S3.
# The wire names come from the vendor's public documentation and client code. This has never been run against the live service.
wire_names:
  envelope: rl
  path_word: tiscale
  task_label_header: X-TiScale-Token

cloud:
  url: "${CLOUD_URL:-https://data.reversinglabs.com}"
  username: "${CLOUD_USER}"
  password: "${CLOUD_PASSWORD}"

workers:
  - { name: worker-1, url: "https://worker-1.example", token: "${WORKER_TOKEN}" }

postgres:
  url: "${DATABASE_URL}"

kafka:
  brokers: "${KAFKA_BROKERS}"
  ssl: true
  sasl: { mechanism: scram-sha-512, username: "${KAFKA_USERNAME}", password: "${KAFKA_PASSWORD}" }

s3:
  bucket: "${S3_BUCKET}"
  server_side_encryption: aws:kms

sources:
  family_feed:
    families: [Emotet, CVE-2017-11882]
    # Each poll of each family costs at least two queries of quota.
    schedule: "*/15 * * * *"
  url_notifications: { start: 1d }
  url_reports: { daily_budget: 10000 }
  usage: { start: 90d }
  account: {}
  worker_callback: { token: "${CALLBACK_TOKEN}" }
  worker_tasks: {}
  worker_telemetry: {}

server:
  listen: 0.0.0.0:8480
  api_tokens: ["${API_TOKEN}"]
