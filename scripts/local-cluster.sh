#!/usr/bin/env bash
# Runs a cluster of three primaries and three replicas on this host, until interrupted.
#
# usage: scripts/local-cluster.sh [SERVER [FIRST_PORT [SETTING...]]]
#
# SERVER defaults to the release build, and FIRST_PORT to 7000. Needs redis-cli.
set -euo pipefail

server=$(realpath "${1:-$(dirname "$0")/../target/release/baton-server}")
first=${2:-7000}
addresses=()

# shellcheck source=scripts/local-servers.sh
source "$(dirname "$0")/local-servers.sh"

for port in $(seq "$first" $((first + 5))); do
    start node "$port" "$server" "${@:3}" <<<$'cluster-enabled yes\nsave ""\nshutdown-timeout 0'
    addresses+=("127.0.0.1:$port")
done

redis-cli --cluster create "${addresses[@]}" --cluster-replicas 1 --cluster-yes
echo "The cluster is formed. Try: redis-cli -c -p $first"
echo "Its logs are in $directory. Ctrl-C stops it."
wait
