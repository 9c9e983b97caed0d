# Written by `python -m flue_client.actions.action > action.yml`.
name: flue
description: Run a workflow of this repository's .flue/workflows/.
inputs:
  workflow:
    description: Its name.
    required: true
  args:
    description: Its arguments, as a JSON object. The event supplies issue and PR numbers.
    default: '{}'
  token:
    description: The token for GitHub.
    default: ${{ github.token }}
  extras:
    description: Extras of flue-client to install, such as bedrock or openai,mcp.
    default: ''
  requires:
    description: Packages that the workflow imports, one a line.
    default: ''
  report:
    description: Whether to attach the run's report. By default, in private repositories.
    default: ''
  record-key:
    description: The secret that seals a failed run's record. By default, the API key.
    default: ''
  conversations:
    description: Whether to carry sessions with an id from job to job.
    default: 'false'
outputs:
  status:
    description: done, skipped, failed, limit or interrupted.
    value: ${{ steps.flue.outputs.status }}
  result:
    description: What the workflow returned. Text comes as it is, and anything else as JSON.
    value: ${{ steps.flue.outputs.result }}
  cost:
    description: What the model cost, in US dollars.
    value: ${{ steps.flue.outputs.cost }}
runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
      with:
        version: 0.14.0
        enable-cache: false
    - name: Install flue
      shell: bash
      env:
        PACKAGES: |-
          ${{ github.action_path }}${{ inputs.extras && format('[{0}]', inputs.extras) || '' }}
          ${{ inputs.requires }}
      run: |
        uv venv --no-config --no-project --clear --python 3.15 "$RUNNER_TEMP/flue/venv"
        uv pip install --no-config --python "$RUNNER_TEMP/flue/venv" -r - <<< "$PACKAGES"
    - name: Restore the conversations
      if: inputs.conversations == 'true'
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/flue/home/conversations
        key: flue-conversations:${{ inputs.workflow }}:${{ github.event.issue.number || github.event.pull_request.number || github.event.workflow_run.pull_requests[0].number || github.event.inputs.issue_number || github.event.inputs.pr_number }}:${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: 'flue-conversations:${{ inputs.workflow }}:${{ github.event.issue.number || github.event.pull_request.number || github.event.workflow_run.pull_requests[0].number || github.event.inputs.issue_number || github.event.inputs.pr_number }}:'
    - name: Fetch the record of the earlier attempt
      if: github.run_attempt != '1'
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: flue-record-${{ inputs.workflow }}-attempt-*
        merge-multiple: true
        path: ${{ runner.temp }}/flue/records
    - name: Prepare the runner
      shell: bash
      env:
        FLUE_HOME: ${{ runner.temp }}/flue/home
        RECORD_KEY: ${{ inputs.record-key || env.ANTHROPIC_API_KEY || env.OPENAI_API_KEY }}
      run: '"$RUNNER_TEMP/flue/venv/bin/python" -I -m flue_client.actions prepare'
    - id: flue
      name: Run the workflow
      shell: bash
      env:
        FLUE_HOME: ${{ runner.temp }}/flue/home
        WORKFLOW: ${{ inputs.workflow }}
        ARGUMENTS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: exec "$RUNNER_TEMP/flue/venv/bin/flue" run "$WORKFLOW" --args "$ARGUMENTS"
    - id: flue-end
      if: always() && steps.flue.outcome != 'skipped'
      name: Pack the record and the report
      shell: bash
      env:
        FLUE_HOME: ${{ runner.temp }}/flue/home
        RECORD_KEY: ${{ inputs.record-key || env.ANTHROPIC_API_KEY || env.OPENAI_API_KEY }}
        OUTCOME: ${{ steps.flue.outcome }}
        REPORT: ${{ inputs.report }}
      run: '"$RUNNER_TEMP/flue/venv/bin/python" -I -m flue_client.actions finish'
    - name: Attach the record
      if: always() && steps.flue-end.outputs.record
      continue-on-error: true
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: flue-record-${{ inputs.workflow }}-attempt-${{ github.run_attempt }}
        path: ${{ steps.flue-end.outputs.record }}
        retention-days: 30
    - name: Attach the report
      if: always() && steps.flue-end.outputs.report
      continue-on-error: true
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: flue-report-${{ inputs.workflow }}-attempt-${{ github.run_attempt }}
        path: ${{ steps.flue-end.outputs.report }}
    - name: Save the conversations
      if: always() && steps.flue-end.outputs.conversations && inputs.conversations == 'true'
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/flue/home/conversations
        key: flue-conversations:${{ inputs.workflow }}:${{ github.event.issue.number || github.event.pull_request.number || github.event.workflow_run.pull_requests[0].number || github.event.inputs.issue_number || github.event.inputs.pr_number }}:${{ github.run_id }}-${{ github.run_attempt }}
