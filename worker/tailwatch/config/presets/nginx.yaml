# nginx's combined format, with $request_time added after it, bare or as rt=
line_pattern: >-
  \[(?P<time_local>\d\d/\w{3}/[^\]]+)\] "(?P<request>(?:(?P<method>[A-Z]+) (?P<path>[^" ]+))?[^"]*)"
  (?P<status>\d{3}) \S+(?:(?: (?:[^" ]|"[^"]*")+)*?
  (?:(?:rt|request_time)="?)?(?P<request_time>\d{1,6}\.\d{3})"?(?: |$))?
default_service: nginx
time_field: time_local
latency_field: request_time
latency_unit: s
route_field: path
exclude: [status=101]  # a WebSocket is logged when it closes
error: [status=5*]
