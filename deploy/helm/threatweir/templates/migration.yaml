{{- if .Values.migration.enabled }}
{{- $name := printf "%s-migration" (include "threatweir.name" .) }}
{{- $config := dict "data_dir" "/tmp/data" "postgres" (.Values.migration.postgres | default .Values.config.postgres) | toYaml }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
# A hook runs before the release's own resources exist, so the job brings its own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "threatweir.labels" . | nindent 4 }}
  annotations: {{ merge (dict) $first (.Values.migration.serviceAccountAnnotations | default .Values.serviceAccount.annotations) | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "threatweir.labels" . | nindent 4 }}
  annotations: {{ toJson $first }}
data: {{- include "threatweir.files" (dict "root" . "config" $config) | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "threatweir.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" (printf "%s-migration" .Chart.Name)) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "threatweir.pod" (dict "root" . "config" $config "configMap" $name "secretName" (.Values.migration.secretName | default .Values.secretName) "spool" "100Mi") | nindent 6 }}
      containers:
        - {{ include "threatweir.container" . | indent 10 | trim }}
          args: [migrate]
          resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 512Mi } }
{{- end }}
