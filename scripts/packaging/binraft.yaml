# A member's settings; docs/configuration.md lists them all. As it stands, this runs
# one member on loopback. Under systemd, save it as /etc/binraft/NAME.yaml.

name: n1
# Under systemd a relative path starts at /var/lib/binraft/NAME.
data-dir: data

# Where others reach this member. Each instance on a host needs three ports of its own.
admin-url: http://127.0.0.1:9595
peer-url: http://127.0.0.1:9696
mysql-addr: 127.0.0.1:3390

# What each new channel keeps.
retain-size: 20GiB
retain-age: 7d

# What all channels of this member share; see docs/fleet.md.
#log-memory: 512MiB
#disk-budget: 500GiB
#backlog-rate: 32MiB

# Any address beyond loopback needs a token, the same on every member. It also
# encrypts their traffic, so make it random: openssl rand -hex 16
#token: replace-with-a-long-random-secret
# To rotate it without a restart, write this in its place: token-file: /etc/binraft/token

# The first members, this one among them.
#initial-cluster:
#  n1: http://127.0.0.1:9696
#  n2: http://10.0.0.2:9696
#  n3: http://10.0.0.3:9696

# The label of this cluster's metrics.
#cluster-name: orders

# A directory that every member sees, or s3://BUCKET/PREFIX.
#archive: file:///mnt/binlogs/orders
