#!/usr/bin/env bash
# Apache Kafka, PostgreSQL and MinIO on loopback, without a container engine.
#
#   scripts/stack.sh up [SERVICE...]     install what is missing, and start
#   scripts/stack.sh stop [SERVICE...]   stop, keeping the data
#   scripts/stack.sh crash [SERVICE...]  the same, without a clean shutdown
#   scripts/stack.sh down                stop everything, and delete the data
#   scripts/stack.sh env                 print the addresses as NAME=VALUE lines
#   scripts/stack.sh postgres-bin        print the directory of PostgreSQL's programs
#
# Services: kafka, postgres, s3. STACK_DIR holds programs and data; STACK_PORT is the first of five ports.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
dir=${STACK_DIR:-${TMPDIR:-/tmp}/threatweir-stack-$(id -u)}
data=$dir/data
postgres_port=${STACK_PORT:-18430}
s3_port=$((postgres_port + 1))
kafka_port=$((postgres_port + 2))
kafka_tls_port=$((postgres_port + 3))
controller_port=$((postgres_port + 4))
user=stack
password=loopback-only

for bin in /usr/lib/postgresql/*/bin "$dir"/tools/*/bin; do PATH=$PATH:$bin; done

fail() { echo "stack.sh: $*" >&2; exit 1; }

# need PROGRAM PACKAGE: takes PACKAGE from conda-forge unless PROGRAM is there already.
need() {
  command -v "$1" >/dev/null && return
  command -v micromamba >/dev/null || fail "$1 is missing. Install it, or install micromamba and this script will."
  micromamba create --quiet --yes --prefix "$dir/tools/$1" --override-channels --channel conda-forge "$2" >&2
  PATH=$PATH:$dir/tools/$1/bin
}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# The command line must name the data directory, so that a reused process id is never taken for ours.
running() { [ -f "$data/$1.pid" ] && ps -ww -o args= -p "$(cat "$data/$1.pid")" | grep -qF "$data"; }

# launch SERVICE PORT COMMAND...: starts COMMAND in the background, and waits for PORT.
launch() {
  local service=$1 port=$2
  shift 2
  ! listening "$port" || fail "port $port is taken. Set STACK_PORT to the first of five free ports."
  nohup "$@" >>"$data/$service.log" 2>&1 </dev/null &
  echo $! >"$data/$service.pid"
  for _ in $(seq 600); do
    listening "$port" && return
    kill -0 $! 2>/dev/null || break
    sleep 0.2
  done
  tail -n 20 "$data/$service.log" >&2
  fail "$service did not start. Its log is $data/$service.log."
}

up_postgres() {
  need initdb postgresql
  # PostgreSQL refuses to run as root.
  local as=(env)
  [ "$(id -u)" != 0 ] || as=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
  if [ ! -f "$data/postgres/PG_VERSION" ]; then
    mkdir -p "$data/postgres"
    [ "$(id -u)" != 0 ] || chown nobody "$data/postgres"
    echo "$password" >"$data/postgres.password"
    "${as[@]}" initdb --pgdata "$data/postgres" --username "$user" --pwfile "$data/postgres.password" \
      --auth scram-sha-256 --encoding UTF8 --locale C >>"$data/postgres.log"
  fi
  launch postgres "$postgres_port" "${as[@]}" postgres -D "$data/postgres" -p "$postgres_port" \
    -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c shared_buffers=1GB -c max_wal_size=8GB
  until pg_isready --quiet --host 127.0.0.1 --port "$postgres_port"; do sleep 0.2; done
}

up_s3() {
  need minio minio-server
  MINIO_ROOT_USER=$user MINIO_ROOT_PASSWORD=$password MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off \
    MINIO_SCANNER_SPEED=slowest MINIO_KMS_SECRET_KEY="stack:$(printf '%032d' 0 | base64)" \
    launch s3 "$s3_port" minio server "$data/s3" --quiet --address "127.0.0.1:$s3_port" --certs-dir "$data/s3-certs"
}

up_kafka() {
  need java openjdk=17
  if [ ! -d "$dir/kafka" ]; then
    need mvn maven
    mvn --quiet --batch-mode --file "$here/stack/pom.xml" dependency:copy-dependencies -DoutputDirectory="$dir/kafka.part" >&2
    mv "$dir/kafka.part" "$dir/kafka"
  fi
  local java=(java -Xmx768m -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$dir/kafka/*")
  if [ ! -f "$data/kafka/meta.properties" ]; then
    need openssl openssl
    openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=stack -addext subjectAltName=IP:127.0.0.1 \
      -keyout "$data/kafka.key" -out "$data/kafka.crt" 2>>"$data/kafka.log"
    cat "$data/kafka.key" "$data/kafka.crt" >"$data/kafka.pem"
    kafka_properties >"$data/kafka.properties"
    "${java[@]}" kafka.tools.StorageTool format --config "$data/kafka.properties" --cluster-id dGhyZWF0d2Vpci1zdGFjaw \
      --add-scram "SCRAM-SHA-512=[name=$user,password=$password]" >>"$data/kafka.log"
  fi
  launch kafka "$kafka_port" "${java[@]}" kafka.Kafka "$data/kafka.properties"
}

kafka_properties() {
  cat <<PROPERTIES
process.roles=broker,controller
node.id=1
log.dirs=$data/kafka
controller.quorum.voters=1@127.0.0.1:$controller_port
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$kafka_port,SECURE://127.0.0.1:$kafka_tls_port,CONTROLLER://127.0.0.1:$controller_port
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.secure.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="$user";
listener.name.secure.oauthbearer.connections.max.reauth.ms=3600000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:$user
listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_$user="$password";
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location=$data/kafka.pem
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=3
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
PROPERTIES
}

# halt SERVICE SIGNAL POSTGRES_SIGNAL
halt() {
  running "$1" || return 0
  kill "-$([ "$1" = postgres ] && echo "$3" || echo "$2")" "$(cat "$data/$1.pid")"
  # A dying process loses its command line before its sockets.
  local port=$1_port
  while running "$1" || listening "${!port}"; do sleep 0.2; done
}

# On SIGTERM PostgreSQL would wait for its clients.
stop() { halt "$1" TERM INT; }

# On SIGQUIT it recovers as from a crash. SIGKILL would leave its children holding the data directory.
crash() { halt "$1" KILL QUIT; }

addresses() {
  cat <<ADDRESSES
DATABASE_URL=postgres://$user:$password@127.0.0.1:$postgres_port/postgres
KAFKA_BROKER=127.0.0.1:$kafka_port
KAFKA_TLS_BROKER=127.0.0.1:$kafka_tls_port
KAFKA_CA=$data/kafka.crt
KAFKA_USERNAME=$user
KAFKA_PASSWORD=$password
S3_ENDPOINT=http://127.0.0.1:$s3_port
AWS_ACCESS_KEY_ID=$user
AWS_SECRET_ACCESS_KEY=$password
AWS_EC2_METADATA_DISABLED=true
ADDRESSES
}

command=${1:-}
services=("${@:2}")
[ ${#services[@]} -gt 0 ] || services=(postgres s3 kafka)
for service in "${services[@]}"; do
  [[ $service =~ ^(postgres|s3|kafka)$ ]] || fail "there is no service called $service. Choose from kafka, postgres and s3."
done

case $command in
  up)
    mkdir -p "$data"
    [ -O "$dir" ] || fail "$dir belongs to another user. Set STACK_DIR to a directory of your own."
    cd "$dir"
    for service in "${services[@]}"; do running "$service" || "up_$service"; done
    addresses
    ;;
  stop | crash) for service in "${services[@]}"; do "$command" "$service"; done ;;
  down)
    for service in kafka s3 postgres; do stop "$service"; done
    rm -rf "$data"
    ;;
  env) addresses ;;
  postgres-bin) need initdb postgresql && dirname "$(command -v initdb)" ;;
  *) sed -n '2,11s/^# \{0,1\}//p' "$0" >&2; exit 2 ;;
esac
