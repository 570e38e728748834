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

{{/* The brokers as KEDA's operator must name them: it runs in another namespace, where a bare name is not found. */}}
{{- define "tailwatch.qualifiedBootstrap" -}}
{{- $addresses := list }}
{{- range splitList "," (nospace .Values.settings.bootstrap) }}
{{- $addresses = append $addresses (regexReplaceAll "^([^.:\\[]+)(:[0-9]+)?$" . (printf "${1}.%s.svc${2}" $.Release.Namespace)) }}
{{- end }}
{{- join "," $addresses }}
{{- end -}}
