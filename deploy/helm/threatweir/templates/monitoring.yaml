{{- $name := include "threatweir.name" . }}
{{- if include "threatweir.monitors" (dict "root" . "setting" .Values.monitoring.serviceMonitor) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ merge (include "threatweir.labels" . | fromYaml) .Values.monitoring.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "threatweir.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - { port: health, interval: 30s, scrapeTimeout: 25s }
{{- end }}
{{- if include "threatweir.monitors" (dict "root" . "setting" .Values.monitoring.alertRules) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ merge (include "threatweir.labels" . | fromYaml) .Values.monitoring.labels | toJson }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{- include "threatweir.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  threatweir.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
