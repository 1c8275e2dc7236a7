#!/usr/bin/env bash
# Runs a MySQL source, three members and a MySQL replica on loopback, kills the
# leader between writes, and shows that the replica ends identical to the source.
# Then a job copies and follows the table. With KEEP=1 it all keeps running until
# Ctrl-C. DEMO_BINARY names another binraft to run, such as an installed one.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
binraft=${DEMO_BINARY:-$root/bin/binraft}
password=demo-secret
members=(n1 n2 n3)

die() { echo "demo: $*" >&2; exit 1; }
step() { printf '\n== %s\n' "$*"; }

[[ -x $binraft ]] || die "$binraft is missing: run make demo, which builds it, or give a path in DEMO_BINARY"
mysql_dir=$("$root/scripts/mysql.sh" --any 8.4.2)
mysql=$(PATH=$mysql_dir:$PATH command -v mysql) || die "found $mysql_dir/mysqld but no mysql client: install it"
# The caller's own settings must not reach the demo's members and clients.
unset "${!BINRAFT_@}" MYSQL_PWD

work=$(mktemp -d "${TMPDIR:-/tmp}/binraft-demo.XXXXXX")

# kill_quietly PID ends a child, without the shell's notice of it.
kill_quietly() { { kill -9 "$1" && wait "$1"; } 2>/dev/null || true; }

clean_up() {
  local status=$? pid
  for pid in $(jobs -p); do kill_quietly "$pid"; done
  if ((status != 0)); then tail -n 8 "$work"/*.log >&2 || true; fi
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

# The demo takes eleven ports from $base on, below the ephemeral range.
ports_are_free() {
  local port
  for ((port = base; port < base + 11; port++)); do
    if (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then return 1; fi
  done
}
base=$((13000 + RANDOM % 300 * 20))
until ports_are_free; do base=$((base + 20)); done
source_port=$base
replica_port=$((base + 1))
admin_url() { echo "http://127.0.0.1:$((base + 1 + ${1#n}))"; }
peer_url() { echo "http://127.0.0.1:$((base + 4 + ${1#n}))"; }
member_port() { echo $((base + 7 + ${1#n})); }

# start_mysql NAME PORT initialises a server and runs it in the background.
start_mysql() {
  local mysqld=("$mysql_dir/mysqld" --no-defaults "--datadir=$work/$1" --secure-file-priv=NULL)
  if ((EUID == 0)); then mysqld+=(--user=root); fi
  "${mysqld[@]}" --initialize-insecure >"$work/$1.log" 2>&1
  "${mysqld[@]}" --bind-address=127.0.0.1 "--port=$2" --socket= --loose-mysqlx=OFF "--server-id=$2" \
    --gtid-mode=ON --enforce-gtid-consistency=ON --relay-log=relay "--pid-file=$work/$1.pid" >>"$work/$1.log" 2>&1 &
}

# sql PORT STATEMENTS runs SQL as root.
sql() { "$mysql" --no-defaults --host=127.0.0.1 "--port=$1" --user=root --batch --skip-column-names --execute "$2"; }

start_member() {
  "$binraft" serve --name "$1" --data-dir "$work/$1" --admin-url "$(admin_url "$1")" --peer-url "$(peer_url "$1")" \
    --mysql-addr "127.0.0.1:$(member_port "$1")" --segment-size 64MiB \
    --initial-cluster "n1=$(peer_url n1),n2=$(peer_url n2),n3=$(peer_url n3)" >>"$work/$1.log" 2>&1 &
  member_pids[${1#n}]=$!
}

# leader_seen_by MEMBER prints the leader's name, and fails if there is none.
leader_seen_by() {
  "$binraft" status --admin-url "$(admin_url "$1")" | awk '$2 == "leader" { print $1; found = 1 } END { exit !found }'
}

# show ARGUMENTS... prints a binraft command, and runs it.
show() {
  echo "\$ binraft $*"
  "$binraft" "$@"
}

# write_rows FIRST LAST commits a row at a time on the source.
write_rows() {
  local id statements=""
  for ((id = $1; id <= $2; id++)); do statements+="INSERT INTO shop.orders VALUES ($id, UUID(), NOW(6));"; done
  sql "$source_port" "$statements"
}

# summary PORT prints a server's row count, table checksum and GTID set.
summary() {
  sql "$1" "SELECT COUNT(*) FROM shop.orders; CHECKSUM TABLE shop.orders; SELECT @@GLOBAL.gtid_executed" |
    awk 'NR == 1 { rows = $1 } NR == 2 { sum = $2 } NR == 3 { print rows " rows, checksum " sum ", GTIDs " $0 }'
}

replica_is_identical() {
  local expected
  expected=$(summary "$source_port") && [[ $(summary "$replica_port") == "$expected" ]]
}

# copy_has ROWS succeeds once the job's table has so many rows.
copy_has() { [[ $(sql "$source_port" "SELECT COUNT(*) FROM shop_copy.orders") == "$1" ]]; }

step "Starting a MySQL source and a MySQL replica ($mysql_dir)"
start_mysql source "$source_port"
start_mysql replica "$replica_port"
await "the source" sql "$source_port" "DO 0"
await "the replica" sql "$replica_port" "DO 0"
sql "$source_port" "CREATE USER binraft@'127.0.0.1' IDENTIFIED BY '$password';
  GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO binraft@'127.0.0.1';
  CREATE DATABASE shop;
  CREATE TABLE shop.orders (id INT PRIMARY KEY, reference CHAR(36), placed DATETIME(6))"

step "Starting three members"
for member in "${members[@]}"; do start_member "$member"; done
for member in "${members[@]}"; do await "$member to see a leader" leader_seen_by "$member"; done

step "Pointing the cluster at the source, and adding an account for replicas"
show source start --admin-url "$(admin_url n1)" --mysql-addr "127.0.0.1:$source_port" --mysql-user binraft --mysql-password "$password"
show user set repl --admin-url "$(admin_url n1)" --password "$password"

leader=$(leader_seen_by n1)
follower=n$((${leader#n} % 3 + 1))
step "Pointing the replica at $follower, and writing 500 rows"
change="CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $(member_port "$follower"),
  SOURCE_USER = 'repl', SOURCE_PASSWORD = '$password', SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1;
START REPLICA;"
echo "mysql> $change"
sql "$replica_port" "$change"
write_rows 1 500
await "the replica to catch up" replica_is_identical
echo "replica: $(summary "$replica_port")"

step "Killing the leader, $leader, with kill -9, and writing 500 more"
kill_quietly "${member_pids[${leader#n}]}"
write_rows 501 1000
await "the replica to catch up" replica_is_identical
show status --admin-url "$(admin_url "$follower")"

step "The replica is identical to the source"
echo "source:  $(summary "$source_port")"
echo "replica: $(summary "$replica_port")"

step "A job copies the table into the schema shop_copy, and follows 100 more rows"
sql "$source_port" "GRANT ALL ON shop.* TO binraft@'127.0.0.1';
  GRANT ALL ON shop_copy.* TO binraft@'127.0.0.1'; GRANT ALL ON binraft.* TO binraft@'127.0.0.1'"
tee "$work/job.yaml" <<JOB
name: shop_copy
source:
  url: mysql://binraft:$password@127.0.0.1:$source_port
  binlog: mysql://repl:$password@127.0.0.1:$(member_port "$follower")
tables: [shop.orders]
target:
  url: mysql://binraft:$password@127.0.0.1:$source_port/shop_copy
JOB
echo "\$ binraft job run $work/job.yaml &"
"$binraft" job run "$work/job.yaml" >"$work/job.log" 2>&1 &
await "the job to copy" copy_has 1000
write_rows 1001 1100
await "the job to follow" copy_has 1100
show job check "$work/job.yaml"

if [[ ${KEEP:-0} == 0 ]]; then exit 0; fi

start_member "$leader"
await "$leader to return" leader_seen_by "$leader"
step "$leader is back, and all keeps running until Ctrl-C. In another terminal, try:"
client="$mysql --no-defaults -h 127.0.0.1"
cat <<EXPLORE
  $binraft status --admin-url $(admin_url n1)
  $client -P $source_port -u root shop    # the source
  $client -P $replica_port -u root shop    # the replica, which reads from $follower
  $client -P $(member_port n1) -u repl -p$password    # n1: try SHOW BINARY LOGS
  kill -9 ${member_pids[${leader#n}]}    # $leader again; the other two go on
  ls $work    # data and logs
EXPLORE
trap 'exit 0' INT TERM
wait
