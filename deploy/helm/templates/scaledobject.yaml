{{- with .Values.keda }}
{{- if .enabled }}
{{- $settings := $.Values.settings }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}{{ fail "keda.minReplicas is above keda.maxReplicas" }}{{ end }}
{{- if and (ne (dig "kafka" "security_protocol" "PLAINTEXT" $settings) "PLAINTEXT") (not .triggerAuthentication) }}
{{- fail "Kafka needs a login, so set keda.triggerAuthentication" }}
{{- end }}
{{- $spans := has "otlp" (list (dig "input" "format" "" $settings) (dig "input" "preset" "" $settings)) }}
{{- $eventsPerRecord := int .eventsPerRecord | default (ternary 500 1 $spans) }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "tailwatch.name" $ }}
  labels: {{- include "tailwatch.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ include "tailwatch.name" $ }}-{{ ternary "ingest" "workers" $.Values.ingest.separate }}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance, so shrink slowly.
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ .bootstrap | default (include "tailwatch.qualifiedBootstrap" $) | quote }}
        consumerGroup: {{ printf "%s.ingest" ($settings.prefix | default "tailwatch") | quote }}
        topic: {{ $settings.input_topic | default "latency-events" | quote }}
        lagThreshold: {{ int .lagThreshold | default (max 1 (div (int .lagEvents) $eventsPerRecord)) | quote }}
        offsetResetPolicy: earliest
      {{- with .triggerAuthentication }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}
