#!/bin/bash
# The Action's main step: runs or merges, writes the job summary, and exits with the gate's status.
set -euo pipefail

# The key goes in on standard input, so that it is in no file and in no process's environment.
key=$DRILL_SIGN_KEY
if [[ -n $key && ${1:-} != --key-on-stdin ]]; then
    DRILL_SIGN_KEY='' exec bash "$0" --key-on-stdin <<<"$key"
fi

option() { [[ -z $2 ]] || args+=("$1=$2"); }
words() { read -rd '' -a words <<<"$1" || true; }

# A hosted runner is thrown away after the job. Any other machine's settings are for its owner to change.
allow_user_namespaces() {
    local setting=kernel.apparmor_restrict_unprivileged_userns
    [[ $DRILL_USER_NAMESPACES == true && ${RUNNER_ENVIRONMENT:-} == github-hosted ]] || return 0
    [[ $(sysctl -n $setting 2>/dev/null) == 1 ]] || return 0
    if sudo -n sysctl -w $setting=0 </dev/null; then
        # shellcheck disable=SC2064 # The variable is out of scope by then.
        trap "sudo -n sysctl -w $setting=1 || true" EXIT
    else
        echo "::warning::Could not set $setting to 0, so a sandbox that needs user namespaces will not start."
    fi
}

if [[ -n $DRILL_MERGE ]]; then
    # shellcheck disable=SC2206 # The folders are meant to be split and globbed.
    args=(merge $DRILL_MERGE)
else
    allow_user_namespaces
    words "$DRILL_PREFIXES"
    args=(run "${words[@]}" "--target=$DRILL_TARGET")
    option --drills "$DRILL_FOLDER"
    option --language "$DRILL_LANGUAGE"
    option --repeat "$DRILL_REPEAT"
    option --shard "$DRILL_SHARD"
fi
args+=("--out=$DRILL_OUT")
option --baseline "$DRILL_BASELINE"
option --waivers "$DRILL_WAIVERS"
option --sign-key "${1:+/dev/stdin}"
words "$DRILL_REQUIRE"
args+=("${words[@]/#/--require=}")

status=0
"${DRILL_BINARY:-$RUNNER_TEMP/escape-drill/bin/escape-drill}" "${args[@]}" || status=$?
echo "exit-code=$status" >>"$GITHUB_OUTPUT"

# After any other status, whatever is in the folder is from an earlier run.
if [[ $status == [013] ]]; then
    echo "reported=true" >>"$GITHUB_OUTPUT"
    cat -- "$DRILL_OUT/summary.md" >>"$GITHUB_STEP_SUMMARY"
fi
exit "$status"
