{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tailwatch.name" . }}
  labels:
    {{- include "tailwatch.labels" . | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $ours := printf "job=%q, namespace=%q" (include "tailwatch.name" .) .Release.Namespace }}
  {{- .Files.Get "files/rules.yaml" | replace "job=\"tailwatch\"" $ours | nindent 2 }}
{{- end }}
