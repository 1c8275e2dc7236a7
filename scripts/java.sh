#!/usr/bin/env bash
# Prints the folder with the jars of a Java tool that the tests use, which it fetches with Maven if need be: java.sh TOOL
set -euo pipefail

kafka=4.3.0 debezium=3.5.0.Final canal=1.1.7 flink=2.2.0
driver=com.mysql:mysql-connector-j:9.6.0
logger=org.slf4j:slf4j-simple:1.7.36
case ${1:-} in
kafka) artifacts=("org.apache.kafka:kafka_2.13:$kafka" "$logger") ;;
debezium) artifacts=(io.debezium:debezium-{embedded,connector-mysql,connector-jdbc,storage-file}:"$debezium" "$logger") ;;
canal) artifacts=(com.alibaba.otter:{canal.server,canal.instance.manager,connector.kafka}:"$canal") ;;
canal-client) artifacts=(com.alibaba.otter:canal.{client,protocol}:1.1.8 "$driver") ;;
maxwell) artifacts=(com.zendesk:maxwell:1.22.6) ;;
binlog-connector) artifacts=(com.zendesk:mysql-binlog-connector-java:0.30.1) ;;
flink)
  artifacts=(org.apache.flink:flink-{clients,json,connector-base,table-api-java-bridge,table-runtime,table-planner-loader}:"$flink"
    org.apache.flink:flink-connector-kafka:5.0.0-2.2 "$logger")
  ;;
*)
  echo "usage: java.sh kafka|debezium|canal|canal-client|maxwell|binlog-connector|flink" >&2
  exit 2
  ;;
esac

if ! command -v javac >/dev/null || ! command -v mvn >/dev/null; then
  echo "java.sh: install a JDK of version 17 or later, and Maven (Debian: default-jdk-headless maven)." >&2
  exit 1
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/binraft
prefix=$cache/java-$1-$(cksum <<<"${artifacts[*]}" | cut -d' ' -f1)
if [[ ! -d $prefix ]]; then
  echo "Fetching ${artifacts[*]} into $prefix" >&2
  mkdir -p "$cache"
  work=$(mktemp -d "$prefix.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  {
    echo '<project><modelVersion>4.0.0</modelVersion><groupId>binraft</groupId><artifactId>tool</artifactId><version>1</version><dependencies>'
    for artifact in "${artifacts[@]}"; do
      IFS=: read -r group name version <<<"$artifact"
      echo "<dependency><groupId>$group</groupId><artifactId>$name</artifactId><version>$version</version></dependency>"
    done
    echo '</dependencies></project>'
  } >"$work/pom.xml"
  mvn --quiet --batch-mode --file "$work/pom.xml" -Dmaven.repo.local="$cache/maven" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$work/jars" >&2
  mv "$work/jars" "$prefix"
fi
echo "$prefix"
