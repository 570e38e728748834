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
# The tag marks a failure even if it is empty. Joined to another field, it is empty only if it is absent.
error: [tags.error~.+, tags.error+kind~.+]
