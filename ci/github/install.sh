#!/bin/bash
# The Action's first step: installs a released binary whose checksum is right, or else builds this revision.
set -euo pipefail

root=$RUNNER_TEMP/escape-drill
archive=escape-drill-$(uname -m)-linux.tar.gz
release=${DRILL_RELEASE_URL:-$GITHUB_SERVER_URL/$DRILL_REPOSITORY/releases/download/$DRILL_REF}

fail() { echo "::error::$1" && exit 2; }
download() { curl --fail --silent --show-error --location --retry 2 --max-time 300 --output "$root/$1" "$release/$1"; }

mkdir -p "$root/bin"
if [[ -n $DRILL_RELEASE_URL$DRILL_REPOSITORY ]] && download "$archive"; then
    expected=$DRILL_SHA256
    if [[ -z $expected ]]; then
        download SHA256SUMS || fail "$release has no SHA256SUMS. Give the archive's checksum as sha256."
        expected=$(awk -v name="$archive" '$2 == name { print $1 }' "$root/SHA256SUMS")
    fi
    read -r actual _ < <(sha256sum <"$root/$archive")
    [[ $actual == "${expected,,}" ]] || fail "$archive has the checksum $actual, which is not the expected one."
    tar -xzf "$root/$archive" -C "$root/bin" escape-drill
elif [[ -n $DRILL_RELEASE_URL$DRILL_SHA256 ]]; then
    fail "Could not download $archive from $release."
else
    echo "This revision has no released binary, so it will be built."
    "$GITHUB_ACTION_PATH/../with-rust" cargo install --locked --force --path harness --root "$root"
fi
