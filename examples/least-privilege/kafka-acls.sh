#!/usr/bin/env bash
# Grants what threatweir needs of Kafka:  kafka-acls.sh PRINCIPAL TOPIC_PREFIX --bootstrap-server … --command-config …
# KAFKA_ACLS is the path of Kafka's own tool, if that is not on the PATH.
#
# For intel.indicator_topic and each `to` of intel.enrich, also allow Create, Write and Describe. For each `from`, allow Read.
set -euo pipefail
principal=$1 prefix=$2
shift 2
connection=("$@")

allow() { "${KAFKA_ACLS:-kafka-acls.sh}" "${connection[@]}" --add --allow-principal "$principal" "$@"; }

allow --resource-pattern-type prefixed --topic "$prefix." --operation Create --operation Read --operation Write --operation DescribeConfigs
allow --resource-pattern-type prefixed --group "$prefix." --operation Read
# This one tells a small cluster from one that has a broker down. Leave it out if you set kafka.replication_factor.
allow --cluster --operation DescribeConfigs
