{{- define "threatweir.name" -}}
{{- (contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name)) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "threatweir.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "threatweir.labels" -}}
{{ include "threatweir.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "threatweir.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "threatweir.name" .) -}}
{{- end -}}

{{- define "threatweir.config" -}}
{{- range list "postgres" "s3" -}}
{{- if not (index $.Values.config .) }}{{ fail (printf "config.%s is needed: pods share no disk, and the embedded backend would be lost with its pod." .) }}{{ end -}}
{{- end -}}
{{- $server := dict "listen" "0.0.0.0:8480" "health_listen" "0.0.0.0:8481" -}}
{{- if .Values.tlsSecretName }}{{ $_ := set $server "tls" (dict "cert" "tls/tls.crt" "key" "tls/tls.key") }}{{ end -}}
{{- mustMergeOverwrite (deepCopy .Values.config) (dict "data_dir" "/tmp/data" "server" $server) | toYaml -}}
{{- end -}}

{{/* A length of time of the config, in whole seconds. */}}
{{- define "threatweir.seconds" -}}
{{- $unit := get (dict "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 "w" 604800) (regexFind "[a-z]+$" (toString .)) -}}
{{- mulf (regexFind "^[0-9.]+" (toString .)) ($unit | default 1) | ceil | int -}}
{{- end -}}

{{/* What the pods of the roles and of the migration share. It takes root, config, configMap, secretName, spool and withTls. Only the secrets that the config names are mounted. */}}
{{- define "threatweir.pod" -}}
{{- $values := .root.Values -}}
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{ toJson $values.podSecurityContext }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
affinity: {{ toJson $values.affinity }}
volumes:
  - name: config
    projected:
      defaultMode: 288
      sources:
        - configMap:
            name: {{ .configMap }}
            items:
              - { key: threatweir.yaml, path: threatweir.yaml }
              {{- range $name, $_ := $values.files }}
              - { key: {{ printf "file-%s" $name | quote }}, path: {{ printf "files/%s" $name | quote }} }
              {{- end }}
        {{- if and .withTls $values.tlsSecretName }}
        - secret:
            name: {{ $values.tlsSecretName }}
            items:
              - { key: tls.crt, path: tls/tls.crt }
              - { key: tls.key, path: tls/tls.key }
        {{- end }}
        {{- $keys := regexFindAll "secrets/[-._a-zA-Z0-9]+" .config -1 | uniq }}
        {{- if $keys }}
        - secret:
            name: {{ .secretName }}
            items:
              {{- range $keys }}
              - { key: {{ trimPrefix "secrets/" . | quote }}, path: {{ quote . }} }
              {{- end }}
        {{- end }}
  - name: spool
    emptyDir: { sizeLimit: {{ .spool }} }
{{- end -}}

{{- define "threatweir.container" -}}
name: threatweir
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{ toJson .Values.securityContext }}
env: {{ concat (list (dict "name" "THREATWEIR_CONFIG" "value" "/etc/threatweir/threatweir.yaml")) .Values.env | toJson }}
volumeMounts:
  - { name: config, mountPath: /etc/threatweir, readOnly: true }
  - { name: spool, mountPath: /tmp }
{{- end -}}

{{/* The data of a ConfigMap. It takes root and config. */}}
{{- define "threatweir.files" -}}
threatweir.yaml: |
  {{- .config | nindent 2 }}
{{- range $name, $text := .root.Values.files }}
{{ printf "file-%s" $name | quote }}: {{ toJson $text }}
{{- end }}
{{- end -}}

{{/* Whether to make a resource of the Prometheus operator. It takes root and setting. */}}
{{- define "threatweir.monitors" -}}
{{- if eq (toString .setting) "auto" | ternary (.root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") (eq (toString .setting) "true") }}true{{ end -}}
{{- end -}}
