# The results of vegeta attack, after vegeta encode
service_field: attack
default_service: vegeta
start_field: timestamp
latency_field: latency
latency_unit: ns
route_field: url
label: [status=code]
error: [error~.+]
