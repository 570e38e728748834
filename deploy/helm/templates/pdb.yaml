{{- range $component, $_ := include "tailwatch.roles" . | fromYaml }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tailwatch.name" $ }}-{{ $component }}
  labels: {{- include "tailwatch.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "tailwatch.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
{{- end }}
