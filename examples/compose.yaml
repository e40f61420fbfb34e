# The config of docker-compose.yml, which sets these variables.
data_dir: /var/lib/threatweir
postgres: { url: "${DATABASE_URL}" }
kafka: { brokers: ["${KAFKA_BROKER}"] }
s3: { bucket: intel, endpoint: "${S3_ENDPOINT}", force_path_style: true }
cloud:
  url: "${CLOUD_URL}"
  username: "${CLOUD_USER}"
  password: "${CLOUD_PASSWORD}"
  allow_cleartext: "${CLOUD_IS_SIMULATED:-true}" # false once you give Compose a CLOUD_URL
sources:
  family_feed: { families: [ExampleLocker, MockStealer, CVE-2099-0001] }
  url_notifications: { start: 1d }
  url_reports: {}
  usage: {}
  account: {}
server: { listen: "0.0.0.0:8480", api_tokens: ["${API_TOKEN}"] }
