# Include this file, then extend one of its jobs:
#
#   sandbox:
#     extends: .escape-drill
#     variables:
#       DRILL_TARGET: sandbox.toml
#
# The job's image or runner needs the backend under test, and either escape-drill or cargo. Optional variables:
#   DRILL_TARGET     a preset or a target file             DRILL_BASELINE   an earlier evidence.json
#   DRILL_OPTIONS    prefixes and other options of `run`   DRILL_WAIVERS    a TOML file of waivers
#   DRILL_REQUIRE    prefixes that must not be skipped     DRILL_SIGN_KEY   a file variable holding a private key
#   DRILL_GIT_URL    the repository to install from        DRILL_GIT_REV    the commit or tag to install

.escape-drill-base:
  variables:
    DRILL_OUT: drill-results
  before_script:
    - |
      if [ -n "${DRILL_GIT_URL:-}" ]; then
        cargo install --locked --git "$DRILL_GIT_URL" --rev "${DRILL_GIT_REV:?pin a commit or tag}" escape-drill
      fi
    - |
      gated() {
        for prefix in ${DRILL_REQUIRE:-}; do set -- "$@" "--require=$prefix"; done
        escape-drill "$@" "--out=$DRILL_OUT" ${DRILL_BASELINE:+"--baseline=$DRILL_BASELINE"} \
          ${DRILL_WAIVERS:+"--waivers=$DRILL_WAIVERS"} ${DRILL_SIGN_KEY:+"--sign-key=$DRILL_SIGN_KEY"}
      }

.escape-drill:
  extends: .escape-drill-base
  script:
    - gated run ${DRILL_OPTIONS:-} "--target=${DRILL_TARGET:-builtin}"
  artifacts:
    when: always
    paths:
      - $DRILL_OUT
    reports:
      junit: $DRILL_OUT/junit.xml

# Set `parallel: N` on this job, and follow it with one that extends .escape-drill-merge and `needs` it.
.escape-drill-shard:
  extends: .escape-drill-base
  script:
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
    - gated merge drill-shards/*
