# Zipkin v2 spans, as JSON
service_field: localEndpoint.serviceName
start_field: timestamp
time_unit: us
latency_field: duration
latency_unit: us
route_field: tags.http.path
trace_field: traceId
label: [operation=name]
include: [kind=SERVER, kind=CONSUMER]
error: [tags.error~.+]
