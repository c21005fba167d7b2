#!/usr/bin/env bash
# Starts a primary, two replicas and three sentinels on loopback, and stops them when it is stopped.
#
# usage: scripts/local-sentinels.sh [BINARY]
#
# BINARY defaults to the release build. The group is called `mymaster`.
#
# PORTS      six ports: the primary's, the replicas', the sentinels'
# SENTINELS  three binaries for the sentinels, to mix in redis-server
set -euo pipefail

binary=${1:-$(dirname "$0")/../target/release/baton-server}
read -ra ports <<<"${PORTS:-7000 7001 7002 27000 27001 27002}"
read -ra sentinels <<<"${SENTINELS:-}"

# shellcheck source=scripts/local-servers.sh
source "$(dirname "$0")/local-servers.sh"

start primary "${ports[0]}" "$binary" <<<'repl-diskless-sync-delay 0'
for port in "${ports[@]:1:2}"; do
    start replica "$port" "$binary" <<<$'repl-diskless-sync-delay 0\n'"replicaof 127.0.0.1 ${ports[0]}"
    await "$port" 'INFO replication' master_link_status:up
done
for index in 0 1 2; do
    start sentinel "${ports[3 + index]}" "${sentinels[index]:-$binary}" --sentinel <<END
sentinel monitor mymaster 127.0.0.1 ${ports[0]} 2
sentinel down-after-milliseconds mymaster 2000
sentinel failover-timeout mymaster 10000
END
done
for port in "${ports[@]:3}"; do
    await "$port" 'INFO sentinel' slaves=2,sentinels=3
done
echo "Ready. Files and logs are in $directory. Kill the primary to see a failover, or press Ctrl-C."
wait
