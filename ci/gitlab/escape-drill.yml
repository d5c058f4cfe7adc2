# Include this file, then extend one of its jobs:
#
#   sandbox:
#     extends: .escape-drill
#     variables:
#       DRILL_TARGET: sandbox.toml
#
# The job's image or runner needs the backend under test. `before_script` is yours to use. Optional variables:
#   DRILL_TARGET       a preset or a target file             DRILL_BASELINE   an earlier evidence.json
#   DRILL_OPTIONS      prefixes and other options of `run`   DRILL_WAIVERS    a TOML file of waivers
#   DRILL_REQUIRE      prefixes that must not be skipped     DRILL_SIGN_KEY   a file variable holding a private key
# Unless the image has escape-drill, say where to get it. With both URLs, it is built only if the download fails:
#   DRILL_RELEASE_URL  the folder of a release's files       DRILL_SHA256     the archive's checksum, else SHA256SUMS
#   DRILL_GIT_URL      the repository to build with cargo    DRILL_GIT_REV    the commit or tag to build

.escape-drill:
  variables:
    DRILL_OUT: drill-results
  # Everything is in `script`, because a job's own `before_script` would replace one here.
  script:
    - &install |
      drill_root=$(mktemp -d)
      drill_archive=escape-drill-$(uname -m)-linux.tar.gz
      drill_download() {
        if command -v curl >/dev/null; then curl -fsSL "$DRILL_RELEASE_URL/$1"; else wget -qO- "$DRILL_RELEASE_URL/$1"; fi
      }
      mkdir "$drill_root/bin"
      if [ -n "${DRILL_RELEASE_URL:-}" ] && drill_download "$drill_archive" >"$drill_root/$drill_archive"; then
        drill_sum=${DRILL_SHA256:-$(drill_download SHA256SUMS | awk -v name="$drill_archive" '$2 == name { print $1 }')}
        echo "$drill_sum  $drill_root/$drill_archive" | sha256sum -c - || exit 2
        tar -xzf "$drill_root/$drill_archive" -C "$drill_root/bin" escape-drill
      elif [ -n "${DRILL_GIT_URL:-}" ]; then
        # Outside the project, its rust-toolchain.toml does not apply.
        (cd "$drill_root" && cargo install --locked --root . --git "$DRILL_GIT_URL" \
          --rev "${DRILL_GIT_REV:?pin a commit or tag}" escape-drill) || exit 2
      elif [ -n "${DRILL_RELEASE_URL:-}" ]; then
        echo "Could not download $drill_archive from DRILL_RELEASE_URL." >&2
        exit 2
      fi
    - &gated |
      gated() {
        for prefix in ${DRILL_REQUIRE:-}; do set -- "$@" "--require=$prefix"; done
        PATH="$drill_root/bin:$PATH" escape-drill "$@" "--out=$DRILL_OUT" \
          ${DRILL_BASELINE:+"--baseline=$DRILL_BASELINE"} ${DRILL_WAIVERS:+"--waivers=$DRILL_WAIVERS"} \
          ${DRILL_SIGN_KEY:+"--sign-key=$DRILL_SIGN_KEY"}
      }
    - gated run ${DRILL_OPTIONS:-} "--target=${DRILL_TARGET:-builtin}"
  artifacts:
    when: always
    paths:
      - $DRILL_OUT
    reports:
      junit: $DRILL_OUT/junit.xml

# Set `parallel: N` on this job, and follow it with one that extends .escape-drill-merge and `needs` it.
.escape-drill-shard:
  script:
    - *install
    - *gated
    - DRILL_OUT="drill-shards/$CI_NODE_INDEX"
    - gated run ${DRILL_OPTIONS:-} "--target=${DRILL_TARGET:-builtin}" "--shard=$CI_NODE_INDEX/$CI_NODE_TOTAL"
  artifacts:
    when: always
    paths:
      - drill-shards

.escape-drill-merge:
  extends: .escape-drill
  when: always
  script:
    - *install
    - *gated
    - gated merge drill-shards/*
