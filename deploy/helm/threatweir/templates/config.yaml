apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "threatweir.name" . }}
  labels: {{- include "threatweir.labels" . | nindent 4 }}
data: {{- include "threatweir.files" (dict "root" . "config" (include "threatweir.config" .)) | nindent 2 }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "threatweir.serviceAccount" . }}
  labels: {{- include "threatweir.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
