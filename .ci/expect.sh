# Sourced by the scripts beside it.

# expect STATUS TEXT COMMAND...: the command ends in time with STATUS, and each line of TEXT is in its output.
expect() {
    local wanted=$1 text=$2 status=0 output line
    shift 2
    output=$(timeout --kill-after 5 120 "$@" 2>&1 </dev/null) || status=$?
    while read -r line; do
        if ((status != wanted)) || [[ $output != *"$line"* ]]; then
            printf 'FAILED: %s\nwanted status %s and "%s", got status %s and:\n%s\n' \
                "$*" "$wanted" "$line" "$status" "$output"
            exit 1
        fi
    done <<<"$text"
    echo "ok: $*"
}

# expect_only STATUS LINE COMMAND...: likewise, and the command prints nothing else.
expect_only() {
    expect "$1" "only: $2." bash -c 'said=$("$@" 2>&1); status=$?; echo "only: $said."; exit $status' -- "${@:3}"
}
