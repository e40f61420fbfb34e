{{- $name := include "threatweir.name" . }}
{{- $config := include "threatweir.config" . }}
{{- $drain := include "threatweir.seconds" (.Values.config.outage_limit | default "2m") | add 60 }}
{{- if lt (int .Values.terminationGracePeriodSeconds) $drain }}
{{- fail (printf "terminationGracePeriodSeconds must be at least %d, which is config.outage_limit and a minute." $drain) }}
{{- end }}
{{- if and (dig "intel" "enrich" false .Values.config) (not (dig "enrich" "replicas" 0 .Values.roles)) }}
{{- fail "config.intel.enrich needs roles.enrich.replicas of at least 1." }}
{{- end }}
{{- range $role, $settings := .Values.roles }}
{{- if $settings.replicas }}
{{- $isServer := eq $role "server" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "threatweir.labels" $ | nindent 4 }}
spec:
  replicas: {{ $settings.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "threatweir.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels: {{- include "threatweir.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
        {{- with $.Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      # A changed config replaces the pods. A changed secret does not need to.
      annotations: {{ merge (dict "checksum/config" (sha256sum $config)) $.Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "threatweir.serviceAccount" $ }}
      terminationGracePeriodSeconds: {{ $.Values.terminationGracePeriodSeconds }}
      {{- include "threatweir.pod" (dict "root" $ "config" $config "configMap" $name "secretName" $.Values.secretName "spool" $settings.spool "withTls" $isServer) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "threatweir.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
      containers:
        - {{ include "threatweir.container" $ | indent 10 | trim }}
          args: [run, --roles, {{ $role }}]
          resources: {{ toJson $settings.resources }}
          ports:
            - { name: health, containerPort: 8481 }
            {{- if $isServer }}
            - { name: http, containerPort: 8480 }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          # A server takes callbacks while Kafka or Postgres is down, so only the object store decides whether it gets them.
          readinessProbe:
            httpGet: { path: {{ $isServer | ternary "/readyz?for=callbacks" "/readyz" | quote }}, port: health }
            timeoutSeconds: 5
          {{- if $isServer }}
          # The Service needs a moment to stop sending callbacks here.
          lifecycle:
            preStop:
              exec: { command: [sleep, "10"] }
          {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "threatweir.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # An outage of a backend must not keep nodes from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "threatweir.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
{{- end }}
