# OpenTelemetry spans, as Protobuf or JSON
format: otlp
error: [span.status=error]
