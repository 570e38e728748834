# Envoy's access log as JSON, with the keys that Istio gives it
service_field: upstream_cluster
default_service: envoy
start_field: start_time
latency_field: duration
latency_unit: ms
route_field: path
trace_field: request_id
label: [status=response_code, upstream=upstream_host, response_flags]
exclude: [status=101]
error: [status=5*]
