# The results of k6 run --out csv
default_service: k6
time_field: timestamp
time_unit: s
latency_field: metric_value
latency_unit: ms
route_field: name
include: [metric_name=http_req_duration]
error: ['expected_response~(?i)false']  # a spreadsheet saves it as FALSE
