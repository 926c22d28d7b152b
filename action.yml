name: check-dup-symbols
description: Predict duplicate-library crashes in native wheels, with annotations and a job summary.

inputs:
  paths:
    description: Wheels, folders or libraries; one path or glob on each line.
    default: dist/*.whl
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
        FAIL_ON: ${{ inputs.fail-on }}
        ARGUMENTS: ${{ inputs.arguments }}
        SARIF: ${{ inputs.sarif }}
      run: |
        IFS=$'\n'
        set -f && options=($ARGUMENTS ${FAIL_ON:+"--fail-on=$FAIL_ON"})
        set +f && paths=($PATHS)
        scripts=$RUNNER_TEMP/packaging-tool/$([ "$RUNNER_OS" = Windows ] && echo Scripts || echo bin)
        summary=$RUNNER_TEMP/packaging-tool.md
        : >"$summary"
        trap 'cat "$summary" >>"$GITHUB_STEP_SUMMARY"' EXIT
        "$scripts/check-dup-symbols" "${options[@]}" --format=github "--also=markdown=$summary" \
          ${SARIF:+"--also=sarif=$SARIF"} "${paths[@]}"
