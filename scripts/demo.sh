#!/usr/bin/env bash
# Runs three MySQL servers and three members on loopback, and kills the source
# under an application. It shows the pause, that no acknowledged row is missing,
# and the old source back as a replica. Then a job copies and follows the table.
# With KEEP=1 it all keeps running until Ctrl-C. DEMO_BINARY names another
# binraft to run, such as an installed one.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
binraft=${DEMO_BINARY:-$root/bin/binraft}
password=demo-secret

die() { echo "demo: $*" >&2; exit 1; }
step() { printf '\n== %s\n' "$*"; }

[[ -x $binraft ]] || die "$binraft is missing: run make demo, which builds it, or give a path in DEMO_BINARY"
mysql_dir=$("$root/scripts/mysql.sh" --any 8.4.2)
mysql=$(PATH=$mysql_dir:$PATH command -v mysql) || die "found $mysql_dir/mysqld but no mysql client: install it"
# The caller's own settings must not reach the demo's members and clients.
unset "${!BINRAFT_@}" MYSQL_PWD

work=$(mktemp -d "${TMPDIR:-/tmp}/binraft-demo.XXXXXX")

clean_up() {
  local status=$? pid
  if ((status != 0)); then tail -n 8 "$work"/*.log >&2 || true; fi
  for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# await WHAT COMMAND... repeats a command until it succeeds, for about a minute.
await() {
  local what=$1 deadline=$((SECONDS + 60))
  shift
  until "$@" >"$work/await.log" 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what"
    sleep 0.2
  done
}

# The demo takes the ports from $base on, below the ephemeral range. These functions take 1, 2 or 3.
ports_are_free() {
  local port
  for ((port = base; port < base + 20; port++)); do
    if (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then return 1; fi
  done
}
base=$((13000 + RANDOM % 300 * 20))
until ports_are_free; do base=$((base + 20)); done
db_port() { echo $((base + $1)); }
admin_url() { echo "http://127.0.0.1:$((base + 3 + $1))"; }
peer_url() { echo "http://127.0.0.1:$((base + 6 + $1))"; }
binlog_port() { echo $((base + 9 + $1)); }
write_port() { echo $((base + 12 + $1)); }
read_port() { echo $((base + 15 + $1)); }
BINRAFT_ADMIN_URL=$(admin_url 1)
export BINRAFT_ADMIN_URL

# Not --no-defaults, with which MySQL would skip its persisted settings.
mysqld=("$mysql_dir/mysqld" "--defaults-file=$work/my.cnf" --secure-file-priv=NULL --innodb-doublewrite=0)
if ((EUID == 0)); then mysqld+=(--user=root); fi

# start_mysql N runs a server. Like systemd, it starts it again on exit code 16, by which MySQL asks for that after a clone.
start_mysql() {
  # shellcheck disable=SC2016
  MYSQLD_PARENT_PID='' bash -c 'MYSQLD_PARENT_PID=$$; trap "kill -9 \$!; wait; exit" TERM INT
    while "$@" & wait $!; (($? == 16)); do :; done' supervisor \
    "${mysqld[@]}" "--datadir=$work/db$1" "--pid-file=$work/db$1.pid" --bind-address=127.0.0.1 "--port=$(db_port "$1")" \
    --socket= --loose-mysqlx=OFF "--server-id=$1" --gtid-mode=ON --enforce-gtid-consistency=ON --relay-log=relay \
    --plugin-load-add=semisync_source.so >>"$work/db$1.log" 2>&1 &
}

start_member() {
  "$binraft" serve --name "n$1" --data-dir "$work/n$1" --admin-url "$(admin_url "$1")" --peer-url "$(peer_url "$1")" \
    --mysql-addr "127.0.0.1:$(binlog_port "$1")" --segment-size 64MiB \
    --write-addr "127.0.0.1:$(write_port "$1")" --read-addr "127.0.0.1:$(read_port "$1")" \
    --initial-cluster "n1=$(peer_url 1),n2=$(peer_url 2),n3=$(peer_url 3)" >>"$work/n$1.log" 2>&1 &
}

# sql PORT STATEMENTS runs SQL as root.
sql() { "$mysql" --no-defaults --host=127.0.0.1 "--port=$1" --user=root --batch --skip-column-names --execute "$2"; }

# on_source STATEMENTS goes through the write port, and so reaches whichever server is the source.
on_source() { sql "$(write_port 1)" "$1"; }

# show ARGUMENTS... prints a binraft command, and runs it.
show() {
  echo "\$ binraft $*"
  "$binraft" "$@"
}

# prints TEXT ARGUMENTS... succeeds if the output of a binraft command has that text.
prints() { [[ $("$binraft" "${@:2}") == *"$1"* ]]; }

# application commits one order after another, and notes each that was acknowledged.
application() {
  local id=0
  until [[ -e $work/stop ]]; do
    id=$((id + 1))
    if on_source "INSERT INTO shop.orders VALUES ($id, CONCAT('db', @@server_id), NOW(6))"; then echo "$id"; fi
  done
}

# has_rows N CONDITION succeeds once the source has so many such orders.
has_rows() { [[ $(on_source "SELECT COUNT(*) >= $1 FROM shop.orders WHERE $2") == 1 ]]; }

# summary N prints a server's row count and table checksum.
summary() {
  sql "$(db_port "$1")" "SELECT COUNT(*) FROM shop.orders; CHECKSUM TABLE shop.orders" |
    awk 'NR == 1 { rows = $1 } NR == 2 { print rows " rows, checksum " $2 }'
}

all_are_replicating() { [[ $("$binraft" instance list | grep -c ' replica  *ok  *0s ') == 2 ]]; }
all_are_equal() { [[ $(summary 1) == "$(summary 2)" && $(summary 2) == "$(summary 3)" ]]; }
copy_is_complete() { [[ $(on_source "SELECT COUNT(*) = (SELECT COUNT(*) FROM shop.orders) FROM shop_copy.orders") == 1 ]]; }

step "Starting three MySQL servers ($mysql_dir) and three members"
echo "[mysqld]" >"$work/my.cnf"
cat >"$work/accounts.sql" <<SQL
CREATE USER binraft@'127.0.0.1' IDENTIFIED BY '$password', operator@'127.0.0.1' IDENTIFIED BY '$password';
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO binraft@'127.0.0.1';
GRANT ALL ON *.* TO operator@'127.0.0.1';
SQL
"${mysqld[@]}" "--datadir=$work/db1" --initialize-insecure "--init-file=$work/accounts.sql" >"$work/db1.log" 2>&1
rm "$work/db1/auto.cnf" # so that each copy draws its own server UUID
for n in 2 3; do cp -R "$work/db1" "$work/db$n"; done
for n in 1 2 3; do start_mysql $n; start_member $n; done
for n in 1 2 3; do await "db$n" sql "$(db_port $n)" "DO 0"; done
await "a leader" prints leader status
sql "$(db_port 1)" "CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY, taken_by CHAR(3), placed DATETIME(6));
  SET PERSIST rpl_semi_sync_source_timeout = 4294967295, rpl_semi_sync_source_enabled = ON"

step "Making db1 the source, and turning automatic failover on"
{
  show source start --mysql-addr "127.0.0.1:$(db_port 1)" --mysql-user binraft --mysql-password "$password" --semi-sync
  show failover policy --auto --cooldown 10s --rebuild clone --admin-user operator --admin-password "$password"
  for n in 1 2 3; do show instance add "db$n" --mysql-addr "127.0.0.1:$(db_port $n)"; done
} | grep '^\$'
await "the replicas" all_are_replicating
await "the cluster to be ready" prints "on, and ready" failover policy
show instance list

step "An application writes through the write port, and db1 is killed with kill -9"
application >"$work/acknowledged" 2>"$work/application.log" &
application_pid=$!
await "the application to write" has_rows 50 "taken_by = 'db1'"
events_before=$("$binraft" events | wc -l)
kill -9 "$(cat "$work/db1.pid")"
await "another source to take writes" has_rows 50 "taken_by <> 'db1'"
touch "$work/stop"
wait "$application_pid"
on_source "SELECT CONCAT('From the last row on db1 to the first on ', MAX(taken_by), ': ', ROUND(TIMESTAMPDIFF(MICROSECOND,
  (SELECT MAX(placed) FROM shop.orders WHERE taken_by = 'db1'), MIN(placed)) / 1e6, 2), ' s') FROM shop.orders WHERE taken_by <> 'db1'"
missing=$(comm -23 <(sort "$work/acknowledged") <(on_source "SELECT id FROM shop.orders" | sort) | wc -l)
echo "Acknowledged rows: $(($(wc -l <"$work/acknowledged"))). Missing on the new source: $((missing))."
((missing == 0)) || die "acknowledged rows are missing"
echo "\$ binraft events"
"$binraft" events | tail -n "+$((events_before + 1))"

step "db1 is started again, and becomes a replica with no command"
start_mysql 1
await "db1 to rejoin" all_are_replicating
await "db1 to catch up" all_are_equal
show instance list
for n in 1 2 3; do echo "db$n: $(summary $n)"; done

step "A job copies the table into the schema shop_copy, and follows it"
"$binraft" user set repl --password "$password" >/dev/null
tee "$work/job.yaml" <<JOB
name: shop_copy
source:
  url: mysql://operator:$password@127.0.0.1:$(write_port 1)
  binlog: mysql://repl:$password@127.0.0.1:$(binlog_port 1)
tables: [shop.orders]
target:
  url: mysql://operator:$password@127.0.0.1:$(write_port 1)/shop_copy
JOB
echo "\$ binraft job run $work/job.yaml &"
"$binraft" job run "$work/job.yaml" >"$work/job.log" 2>&1 &
await "the job to copy" copy_is_complete
on_source "INSERT INTO shop.orders SELECT -id, taken_by, NOW(6) FROM shop.orders"
await "the job to follow" copy_is_complete
show job check "$work/job.yaml"

if [[ ${KEEP:-0} == 0 ]]; then exit 0; fi

step "All keeps running until Ctrl-C. Open $BINRAFT_ADMIN_URL for the console, or in another terminal try:"
client="$mysql --no-defaults -h 127.0.0.1"
cat <<EXPLORE
  export BINRAFT_ADMIN_URL=$BINRAFT_ADMIN_URL
  $binraft failover    # a planned switchover
  $binraft events --follow
  $client -P $(write_port 1) -u root shop    # the write port
  $client -P $(read_port 1) -u root shop    # the read port
  $client -P $(binlog_port 1) -u repl -p$password    # n1: try SHOW BINARY LOGS
  kill -9 \$(cat $work/$(on_source "SELECT CONCAT('db', @@server_id)").pid)    # the source again
  ls $work    # data and logs
EXPLORE
trap 'exit 0' INT TERM
wait
