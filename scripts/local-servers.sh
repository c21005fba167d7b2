# shellcheck shell=bash
# Sourced by the scripts that run several servers on loopback. Their files are in a temporary
# directory. When the script ends, they are stopped and that is removed.

directory=$(mktemp -d)
pids=()
stop() {
    kill "${pids[@]}" 2>/dev/null || true
    wait
    rm -r "$directory"
}
trap stop EXIT
trap exit INT TERM

# Sends one command, and prints the replies.
ask() (
    exec 3<>"/dev/tcp/127.0.0.1/$1" || exit
    printf '%s\r\n' "$2" >&3
    timeout 0.1 cat <&3 || true
) 2>/dev/null

# await PORT COMMAND TEXT: until the reply has the text.
await() {
    for _ in {1..200}; do
        [[ $(ask "$1" "$2") == *"$3"* ]] && return
        kill -0 "${pids[-1]}" 2>/dev/null || break
        sleep 0.05
    done
    echo "Port $1 never said '$3':" >&2
    tail -n 5 "$directory/$1/log" >&2
    exit 1
}

# start ROLE PORT BINARY [ARGUMENT...], with further settings on standard input.
start() {
    local home=$directory/$2
    mkdir "$home"
    printf 'bind 127.0.0.1\nport %s\ndir "%s"\n%s\n' "$2" "$home" "$(cat)" >"$home/conf"
    "$3" "$home/conf" "${@:4}" >"$home/log" 2>&1 &
    pids+=($!)
    await "$2" 'INFO server' "process_id:$!"
    echo "$1 port $2 pid $!"
}
