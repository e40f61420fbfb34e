#!/usr/bin/env bash
# Runs Elasticsearch or OpenSearch on loopback, in the foreground, and installs it first if need be. Security is off, unless
# Elasticsearch finds users in DIRECTORY/config/users. conda-forge's OpenSearch has no security plugin.
#
#   scripts/search-server.sh elasticsearch|opensearch PORT DIRECTORY [HEAP]
set -euo pipefail

engine=$1 port=$2 data=$3 heap=${4:-384m}
version=8.19.4
home=${TMPDIR:-/tmp}/threatweir-$engine-$(id -u)

fail() { echo "search-server.sh: $*" >&2; exit 1; }

from_conda() {
  command -v micromamba >/dev/null || fail "it needs micromamba to install $*."
  micromamba create --quiet --yes --prefix "$home/conda" --override-channels --channel conda-forge "$@" >&2
}

install_elasticsearch() {
  { command -v java && command -v mvn; } >/dev/null || from_conda openjdk=17 maven
  mvn --quiet --batch-mode dependency:copy -DoutputDirectory="$home" \
    -Dartifact="org.elasticsearch.distribution.integ-test-zip:elasticsearch:$version:zip" >&2
  (cd "$home" && jar --extract --file "elasticsearch-$version.zip" && chmod +x "elasticsearch-$version"/bin/*)
  ln -sfn "elasticsearch-$version" "$home/server"
}

install_opensearch() {
  from_conda opensearch=3.5
  ln -sfn "$(dirname "$(dirname "$(find "$home/conda" -type f -path '*/bin/opensearch-env' | head -n 1)")")" "$home/server"
}

mkdir -p "$home"
[ -O "$home" ] || fail "$home belongs to another user. Set TMPDIR to a directory of your own."
PATH=$home/conda/bin:$PATH
[ -e "$home/server" ] || (cd "$home" && "install_$engine")
mkdir -p "$home/server/plugins" "$home/server/logs"

mkdir -p "$data/config" "$data/tmp"
printf '%s\n' 'appender.console.type=Console' 'appender.console.name=console' 'rootLogger.level=warn' \
  'rootLogger.appenderRef.console.ref=console' >"$data/config/log4j2.properties"
printf '%s\n' "-Xms$heap" "-Xmx$heap" -XX:+UseSerialGC "-Djava.io.tmpdir=$data/tmp" >"$data/config/jvm.options"
cat >"$data/config/$engine.yml" <<YAML
discovery.type: single-node
network.host: 127.0.0.1
http.port: $port
transport.port: 0
path.data: $data/data
path.logs: $data/logs
cluster.routing.allocation.disk.threshold_enabled: false
YAML
if [ "$engine" = opensearch ]; then
  echo "-javaagent:$home/server/agent/opensearch-agent.jar" >>"$data/config/jvm.options"
else
  printf '%s.enabled: false\n' telemetry.tracing telemetry.metrics >>"$data/config/$engine.yml"
  echo "xpack.security.enabled: $([ -f "$data/config/users" ] && echo true || echo false)" >>"$data/config/$engine.yml"
fi

# Both refuse to run as root.
as=(env)
if [ "$(id -u)" = 0 ]; then
  chown -R nobody "$data"
  as=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups env)
fi
java_home=$(dirname "$(dirname "$(readlink -f "$(command -v java)")")")
exec "${as[@]}" ES_JAVA_HOME="$java_home" ES_PATH_CONF="$data/config" ES_TMPDIR="$data/tmp" \
  OPENSEARCH_JAVA_HOME="$java_home" OPENSEARCH_PATH_CONF="$data/config" OPENSEARCH_TMPDIR="$data/tmp" "$home/server/bin/$engine"
