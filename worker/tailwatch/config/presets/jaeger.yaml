# Jaeger spans as JSON, as it stores them or writes them to Kafka
service_field: process.serviceName
start_field: startTime
time_unit: us
latency_field: duration
latency_unit: us
trace_field: traceID
label: [operation=operationName, route=tags.http.route]
include: [tags.span.kind=server, tags.span.kind=consumer]
error: [tags.error=true]
