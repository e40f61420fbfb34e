# docs/kubernetes.md goes through these.
image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: threatweir
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret of your own. Each of its keys is a file under secrets/, beside the config, and is renewed without a restart.
secretName: threatweir

# threatweir's config, as in docs/config-keys.md. Set a key to null to drop it.
# The chart sets data_dir, server.listen and server.health_listen.
config:
  outage_limit: 2m
  postgres:
    # Postgres is reached over TLS. End the address in ?sslrootcert=FILE for a private authority, or in ?sslmode=disable for no TLS.
    url: ${file:secrets/postgres-url}
  kafka:
    brokers: [kafka:9092]
  s3:
    bucket: threatweir
  server:
    api_tokens: ["${file:secrets/api-token}"]

# More files for files/, beside the config, by name: a rate card, or a private authority's certificate.
files: {}

# A Secret of the type kubernetes.io/tls. With it the server speaks HTTPS.
tlsSecretName: ""

# Each role is a deployment of its own. One with no replicas is left out.
# `spool` is the room in TMPDIR. The sinks need it to merge a date of the lake.
roles:
  sources:
    replicas: 1
    spool: 1Gi
    resources: { requests: { cpu: 250m, memory: 512Mi }, limits: { memory: 2Gi } }
  sinks:
    replicas: 2
    spool: 10Gi
    resources: { requests: { cpu: 500m, memory: 1Gi }, limits: { memory: 2Gi } }
  server:
    replicas: 2
    spool: 1Gi
    resources: { requests: { cpu: 250m, memory: 1Gi }, limits: { memory: 3Gi } }
  # It is needed only with intel.enrich.
  enrich:
    replicas: 0
    spool: 1Gi
    resources: { requests: { cpu: 250m, memory: 512Mi }, limits: { memory: 1Gi } }

# A stopping pod drains its sinks, and waits out an outage for config.outage_limit. This must be at least a minute more.
terminationGracePeriodSeconds: 240

service:
  type: ClusterIP
  port: 8480
  annotations: {}

serviceAccount:
  create: true
  # The default is the release's name.
  name: ""
  # For IAM on EKS: eks.amazonaws.com/role-arn
  annotations: {}

# It runs before each install and upgrade, with a service account of its own.
migration:
  enabled: true
  # In place of config.postgres, so that only this job can change the schema.
  postgres: {}
  # In place of secretName.
  secretName: ""
  serviceAccountAnnotations: {}

# These need the Prometheus operator. By default they are made if the cluster has it.
monitoring:
  serviceMonitor: auto
  alertRules: auto
  # The labels by which your Prometheus selects both.
  labels: {}
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false

env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: { type: RuntimeDefault }

securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
