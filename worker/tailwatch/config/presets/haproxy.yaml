# HAProxy's "option httplog". Its times are local: set time_zone too
line_pattern: >-
  \[(?P<time>\d\d/\w{3}/[^\]]+)\] (?P<frontend>\S+) (?P<backend>[^/ ]+)/(?P<server>\S+)
  (?:-?\d+/){4}\+?(?P<active_time>\d+) (?P<status>-?\d+) [^"]*(?:"(?P<method>[A-Z]+) (?P<path>[^" ]+))?
service_field: backend
start_field: time
latency_field: active_time
latency_unit: ms
route_field: path
label: [server]
exclude: [status=101]
error: [status=5*]
