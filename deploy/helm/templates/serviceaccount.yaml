apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tailwatch.name" . }}
  labels: {{- include "tailwatch.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
automountServiceAccountToken: false
