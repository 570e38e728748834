# nginx with a JSON log_format, whose keys are host, time_local, request, status and request_time
service_field: host
default_service: nginx
time_field: time_local
latency_field: request_time
latency_unit: s
route_field: request
trace_field: request_id
label: [upstream=upstream_addr]
exclude: [status=101]
error: [status=5*]
