apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tailwatch.name" . }}
  labels: {{- include "tailwatch.labels" . | nindent 4 }}
data:
  tailwatch.yaml: |
    {{- toYaml .Values.settings | nindent 4 }}
