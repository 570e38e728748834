apiVersion: v1
kind: Service
metadata:
  name: {{ include "tailwatch.name" . }}
  labels: {{- include "tailwatch.labels" . | nindent 4 }}
spec:
  selector: {{- include "tailwatch.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8460, targetPort: http}
