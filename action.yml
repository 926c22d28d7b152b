name: check-dup-symbols
description: Tell whether native wheels will load, alone and beside other packages, with annotations and a job summary.

inputs:
  paths:
    description: Wheels, folders or libraries; one path or glob on each line. By default dist/*.whl, unless packages, requirements or systems are given.
    default: ""
  packages:
    description: Packages to fetch and audit, with their dependencies; one on each line.
    default: ""
  requirements:
    description: Requirements files, pyproject.toml files or lock files to fetch and audit; one on each line.
    default: ""
  with-packages:
    description: Neighbours to fetch for each wheel's Python and machine; one on each line.
    default: ""
  with-dependencies:
    description: If true, fetch each wheel's dependencies as neighbours.
    default: "false"
  against-package:
    description: The last release, such as the project's name. Only what is new since then is reported.
    default: ""
  systems:
    description: Root folders or saved images to judge on; one on each line. With nothing else given, their Python environments are audited.
    default: ""
  fail-on:
    description: The mildest severity that fails the step (error, warning or note). By default, as configured.
    default: ""
  arguments:
    description: More arguments for check-dup-symbols, one on each line, such as --baseline=known.json.
    default: ""
  sarif:
    description: A file to write a SARIF report to as well.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/packaging-tool"
        scripts=$RUNNER_TEMP/packaging-tool/$([ "$RUNNER_OS" = Windows ] && echo Scripts || echo bin)
        "$scripts/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    - shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        PACKAGES: ${{ inputs.packages }}
        REQUIREMENTS: ${{ inputs.requirements }}
        WITH_PACKAGES: ${{ inputs.with-packages }}
        WITH_DEPENDENCIES: ${{ inputs.with-dependencies }}
        AGAINST_PACKAGE: ${{ inputs.against-package }}
        SYSTEMS: ${{ inputs.systems }}
        FAIL_ON: ${{ inputs.fail-on }}
        ARGUMENTS: ${{ inputs.arguments }}
        SARIF: ${{ inputs.sarif }}
      run: |
        IFS=$'\n'
        set -f && options=($ARGUMENTS ${FAIL_ON:+"--fail-on=$FAIL_ON"})
        for value in $PACKAGES; do options+=("--package=$value"); done
        for value in $REQUIREMENTS; do options+=("--requirements=$value"); done
        for value in $WITH_PACKAGES; do options+=("--with-package=$value"); done
        for value in $AGAINST_PACKAGE; do options+=("--against-package=$value"); done
        for value in $SYSTEMS; do options+=("--system=$value"); done
        if [ "$WITH_DEPENDENCIES" = true ]; then options+=(--with-dependencies); fi
        if [ -z "$PATHS$PACKAGES$REQUIREMENTS$SYSTEMS" ]; then PATHS='dist/*.whl'; fi
        set +f && paths=($PATHS)
        scripts=$RUNNER_TEMP/packaging-tool/$([ "$RUNNER_OS" = Windows ] && echo Scripts || echo bin)
        summary=$RUNNER_TEMP/packaging-tool.md
        : >"$summary"
        trap 'cat "$summary" >>"$GITHUB_STEP_SUMMARY"' EXIT
        "$scripts/check-dup-symbols" "${options[@]}" --format=github "--also=markdown=$summary" \
          ${SARIF:+"--also=sarif=$SARIF"} "${paths[@]}"
