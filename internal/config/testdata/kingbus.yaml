# Every key that kingbus reads, in the forms that it takes.
name: 'bus_b'
data-dir: /srv/bus/data
log-dir: /srv/bus/log
log-level: warn

admin-url: http://127.0.0.1:7001
peer-url: http://127.0.0.1:7102
metrics-addr: 127.0.0.1:7201

initial-cluster: bus_a=http://127.0.0.1:7101,bus_b=http://127.0.0.1:7102
initial-cluster-state: existing
heartbeat-interval: 250ms
election-timeout: 3000ms

reserve-data-size: 8
