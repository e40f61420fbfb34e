apiVersion: v1
kind: Service
metadata:
  name: {{ include "threatweir.name" . }}
  labels: {{- include "threatweir.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "threatweir.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - { name: {{ .Values.tlsSecretName | empty | ternary "http" "https" }}, port: {{ .Values.service.port }}, targetPort: http }
---
# For Prometheus. It lists the pods of every role, ready or not, and stays inside the cluster whatever service.type is.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "threatweir.name" . }}-metrics
  labels: {{- include "threatweir.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "threatweir.selector" . | nindent 4 }}
  ports:
    - { name: health, port: 8481, targetPort: health }
