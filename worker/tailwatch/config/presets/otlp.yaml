# OpenTelemetry spans, as Protobuf or JSON
format: otlp
label: [route=http.route]
error: [span.status=error]
