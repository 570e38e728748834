# The default text format of Envoy, or of Istio
line_pattern: >-
  \[(?P<start_time>[^\]]+)\] "(?P<method>\S+) (?P<path>\S+) [^"]*" (?P<status>\d+) (?P<response_flags>\S+)
  (?:\S+ \S+ "[^"]*" )?\d+ \d+ (?P<duration>\d+) \S+ "[^"]*" ".*?" "(?P<request_id>[^"]*)"
  "(?:-|(?P<authority>[^"]*))" "(?P<upstream_host>[^"]*)"
service_field: authority
default_service: envoy
start_field: start_time
latency_field: duration
latency_unit: ms
route_field: path
trace_field: request_id
label: [upstream=upstream_host, response_flags]
exclude: [status=101, method=-]  # WebSockets and TCP connections
error: [status=5*]
