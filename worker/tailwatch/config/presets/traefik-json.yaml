# Traefik's access log with format: json
service_field: ServiceName
default_service: traefik
start_field: StartUTC
latency_field: Duration
latency_unit: ns
route_field: RequestPath
trace_field: TraceId
label: [status=DownstreamStatus, method=RequestMethod, server=ServiceAddr]
exclude: [status=101]
error: [status=5*]
