name: escape-drill
description: Drill a code-execution sandbox, gate on the result, and publish the reports.

inputs:
  target:
    description: A preset's name, or the path of a target file.
    default: builtin
  drills:
    description: Prefixes of the drills to run, separated by spaces. All of them by default.
  extra-drills:
    description: A folder of your own drills.
  language:
    description: A guest language, or `all`.
  repeat:
    description: How many times to run each drill. The worst verdict stands.
  shard:
    description: Run one part of the drills, as in `2/4`.
  merge:
    description: Join these shard folders instead of running drills. Globs are expanded.
  baseline:
    description: An earlier evidence.json to compare with.
  waivers:
    description: A TOML file of waivers.
  require:
    description: Prefixes of the drills that must not be skipped, separated by spaces.
  sign-key:
    description: The text of a private key from `escape-drill keygen`. Pass it from a secret.
  out:
    description: The folder for the reports.
    default: drill-results
  artifact:
    description: The name to upload the reports under, unique within the workflow run. Empty for no upload.
    default: drill-results
  code-scanning:
    description: "`true` uploads results.sarif, which needs the `security-events: write` permission."
    default: "false"
  binary:
    description: An installed escape-drill to use. By default, this revision's release is downloaded, or else it is built.
  release-url:
    description: The URL of a folder that holds the files from `ci/package`, to download from instead.
  sha256:
    description: The archive's checksum. By default it is read from the SHA256SUMS beside the archive.
  allow-user-namespaces:
    description: On a GitHub-hosted runner, lift AppArmor's restriction on user namespaces while the drills run.
    default: "true"

outputs:
  exit-code:
    description: 0 passed, 1 failed, 2 bad usage or a bad file, 3 not proven.
    value: ${{ steps.drill.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Install escape-drill
      if: inputs.binary == ''
      shell: bash
      env:
        DRILL_REPOSITORY: ${{ github.action_repository }}
        DRILL_REF: ${{ github.action_ref }}
        DRILL_RELEASE_URL: ${{ inputs.release-url }}
        DRILL_SHA256: ${{ inputs.sha256 }}
      run: bash "$GITHUB_ACTION_PATH/install.sh"

    # Inputs travel as variables, so that none of them is read as shell code.
    - name: Drill and gate
      id: drill
      shell: bash
      env:
        DRILL_BINARY: ${{ inputs.binary }}
        DRILL_TARGET: ${{ inputs.target }}
        DRILL_PREFIXES: ${{ inputs.drills }}
        DRILL_FOLDER: ${{ inputs.extra-drills }}
        DRILL_LANGUAGE: ${{ inputs.language }}
        DRILL_REPEAT: ${{ inputs.repeat }}
        DRILL_SHARD: ${{ inputs.shard }}
        DRILL_MERGE: ${{ inputs.merge }}
        DRILL_BASELINE: ${{ inputs.baseline }}
        DRILL_WAIVERS: ${{ inputs.waivers }}
        DRILL_REQUIRE: ${{ inputs.require }}
        DRILL_SIGN_KEY: ${{ inputs.sign-key }}
        DRILL_USER_NAMESPACES: ${{ inputs.allow-user-namespaces }}
        DRILL_OUT: ${{ inputs.out }}
      run: bash "$GITHUB_ACTION_PATH/drill.sh"

    - name: Upload the reports
      if: ${{ !cancelled() && steps.drill.outputs.reported == 'true' && inputs.artifact != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}

    - name: Upload to code scanning
      if: ${{ !cancelled() && steps.drill.outputs.reported == 'true' && inputs.code-scanning == 'true' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ inputs.out }}/results.sarif
