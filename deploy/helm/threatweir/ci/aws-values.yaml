# EKS with MSK, RDS and S3, all by IAM.
serviceAccount:
  annotations: { eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/threatweir" }
migration:
  postgres:
    url: postgres://threatweir_migration@db.example/threatweir?sslmode=verify-full&sslrootcert=/etc/threatweir/files/rds.pem
    iam: { region: eu-west-1 }
  serviceAccountAnnotations: { eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/threatweir-migration" }
tlsSecretName: threatweir-tls
files:
  rds.pem: The bundle of RDS's authorities goes here.
config:
  postgres:
    url: postgres://threatweir_pipeline@db.example/threatweir?sslmode=verify-full&sslrootcert=/etc/threatweir/files/rds.pem
    iam: { region: eu-west-1 }
  kafka:
    brokers: [b-1.example:9098, b-2.example:9098]
    ssl: true
    sasl: { mechanism: aws-msk-iam, region: eu-west-1 }
  s3: { bucket: example-intel, prefix: threatweir, region: eu-west-1 }
  cloud: { url: "https://cloud.example", username: example, password: "${file:secrets/cloud-password}" }
  sources:
    family_feed: { families: [Emotet] }
    url_reports: { daily_budget: 1000000 }
    worker_callback: { token: ["${file:secrets/callback-token}"] }
  intel:
    enrich: [{ from: edr.events, to: edr.enriched }]
roles:
  enrich: { replicas: 1 }
monitoring: { serviceMonitor: true, alertRules: true, dashboard: true }
