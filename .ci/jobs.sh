# Runs shell functions in the background. Source it from bash, with `set -e`.
# A job is a subshell, so the variables that it sets do not reach the caller.

declare -A job_ids=()
job_logs=$PWD/target/ci-logs
mkdir -p "$job_logs"

# For downloads and installs. Usage: start FUNCTION
start() {
    "$@" </dev/null >"$job_logs/$1" 2>&1 &
    job_ids[$1]=$!
}

# For checks, which then take only the time that the foreground leaves.
# Usage: start_when_idle FUNCTION [NICENESS]
start_when_idle() {
    # In a process group of its own, so that it can be stopped with its children.
    set -m
    start "$1"
    set +m
    renice -n "${2:-19}" -g $! &>/dev/null || true
}

# Waits for a job, shows its output, and fails if it did. Usage: finish FUNCTION
finish() {
    local status=0
    wait "${job_ids[$1]}" || status=$?
    unset "job_ids[$1]"
    cat "$job_logs/$1"
    ((status == 0)) || echo "$1 failed." >&2
    return $status
}

# Finishes every job that is left, so that none can fail unseen.
finish_all() {
    local job
    for job in "${!job_ids[@]}"; do finish "$job"; done
}

# After a failure, stops the checks. Installs run to their end, or they would leave a tool broken.
stop_jobs() {
    local id
    for id in "${job_ids[@]}"; do kill -- "-$id" 2>/dev/null || true; done
    wait
}
trap stop_jobs EXIT
