# Caddy's access log, which is JSON
service_field: request.host
default_service: caddy
time_field: ts
time_unit: s
latency_field: duration
latency_unit: s
route_field: request.uri
trace_field: traceID
label: [method=request.method]
include: [logger=http.log.access*]  # its other messages share the stream
exclude: [status=101]
error: [status=5*]
