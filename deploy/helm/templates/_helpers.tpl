{{- define "tailwatch.name" -}}
{{- ternary .Release.Name (printf "%s-tailwatch" .Release.Name) (contains "tailwatch" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "tailwatch.selector" -}}
app.kubernetes.io/name: tailwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tailwatch.labels" -}}
{{ include "tailwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Each workload's name in the values, and its role. */}}
{{- define "tailwatch.roles" -}}
{{- ternary (dict "workers" "agent" "ingest" "ingest") (dict "workers" "all") .Values.ingest.separate | toYaml -}}
{{- end -}}
