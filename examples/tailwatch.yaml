# yaml-language-server: $schema=../schemas/settings.schema.json
bootstrap: localhost:9092
window: 10s

objectives:
  - name: tail
    quantile: p99.9
    threshold: 1s
  - name: checkout-median
    service: checkout
    quantile: p50
    threshold: 100ms
    severity: ticket
