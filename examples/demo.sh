#!/usr/bin/env bash
# Scans a test suite. Then finds a deadlock and a write skew in SQL, and shows their fixes passing. Usage: demo.sh PGTANGLE
set -euo pipefail
pgtangle=$(realpath "${1:?give the path of the pgtangle program}")
cd "$(dirname "$0")/.."

# run_example TITLE EXPECTED_STATUS ARGUMENT...
run_example() {
    local title=$1 expected_status=$2 status=0
    shift 2
    printf '\n== %s\n\n$ pgtangle %s\n' "$title" "$*"
    "$pgtangle" "$@" || status=$?
    if ((status != expected_status)); then
        echo "demo: pgtangle $* exited with status $status instead of $expected_status" >&2
        exit 1
    fi
}

run_example "An application whose tests pass" 1 scan -- /usr/bin/python3 -B examples/scan/test_bank.py
run_example "Two transfers in opposite directions" 1 check examples/deadlocks/transfer.bug.sql
run_example "The fix: lock both rows first, in key order" 0 check examples/deadlocks/transfer.fixed.sql
run_example "Two doctors each see the other on call, and leave" 1 check examples/on-call/read-committed.bug.sql
run_example "The fix: SERIALIZABLE, and a retry of the whole transaction" 0 check examples/on-call/serializable.fixed.sql
printf '\ndocs/examples.md walks through these and the other examples.\n'
