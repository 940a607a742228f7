id: batch-probe
namespace: company.team
description: |
  Tries one part of the installation, and fails with the cause: a worker, one secret, one account or one destination.
  It sends a destination a test, and shows no secret. `batch-sentinel deploy --check` runs it once for each.

inputs:
  - id: check
    type: SELECT
    values: [worker, secret, account, destination]
    defaults: worker
    displayName: What to try
    description: That a worker runs the code, that a secret is set, that an account lists its batches, or that a destination takes a test.
  - id: setting
    type: STRING
    required: false
    displayName: Which one
    description: Its place in batch-sentinel.yaml, such as accounts.openai or pagerduty. `webhook` is the key in the webhook's URL.

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  # An input names a place in the settings, never a secret.
  secret_name: >-
    {{ {'settings': yaml(outputs.settings.value), 'place': inputs.setting ?? ''} | jq('(.place | split(".")) as $path
    | .settings + {webhook: {secret: "BATCH_SENTINEL_WEBHOOK_KEY"}} | (try getpath($path + ["secret"]) catch null) // ""') | first }}
  secrets: "{{ inputs.check == 'account' ? 'keys' : (inputs.check == 'destination' ? 'place' : 'none') }}"
  place: "{{ inputs.setting ?? '' }}"
  account: "{{ (inputs.setting ?? '') | replace({'^accounts[.]': ''}, regexp=true) }}"

tasks:
  - id: label
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution with its check.
    labels: {check: "{{ inputs.check }}"}

  - id: settings
    type: io.kestra.plugin.core.debug.Return
    description: Read the accounts and the names of the secrets.
    format: "{% set text = read('batch-sentinel.yaml') %}{% set parsed = yaml(text) %}{{ text }}"  # Broken YAML stops here.
    logLevel: INFO  # At DEBUG it would log the file, with any key that was pasted into it by mistake.

  - id: refuse_unknown_place
    type: io.kestra.plugin.core.execution.Fail
    description: The settings have no such secret.
    runIf: "{{ inputs.check == 'secret' and (render(vars.secret_name) is empty) }}"
    errorMessage: The settings name no secret in that place. Give a place such as accounts.openai or slack.

  - id: read_secret
    type: io.kestra.plugin.core.debug.Return
    description: Fail if the secret is missing.
    runIf: "{{ inputs.check == 'secret' }}"
    format: "{{ (secret(render(vars.secret_name)) | trim) is empty ? 'empty' : 'set' }}"

  - id: refuse_empty_secret
    type: io.kestra.plugin.core.execution.Fail
    description: Kestra counts an empty secret as found.
    runIf: "{{ (outputs.read_secret.value ?? '') == 'empty' }}"
    errorMessage: The secret is empty.

  - id: probe
    type: io.kestra.plugin.scripts.python.Script
    description: Load the code, its packages, the settings and every contract. Or read a page of batches, or send a test.
    runIf: "{{ inputs.check != 'secret' }}"
    timeout: PT10M
    taskRunner: {type: io.kestra.plugin.core.runner.Process}
    pythonVersion: "3.12"
    dependencies: "{{ vars.dependencies }}"
    namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
    script: import runpy, sys; sys.argv[1:] = ["probe.run"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
    env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
    inputFiles: {job: "{{ render(read(vars.code ~ '/job.pebble')) }}"}

  - id: log_done
    type: io.kestra.plugin.core.log.Log
    description: End the log with what worked.
    message: "{{ outputs.probe.vars.brief ?? 'The secret is set.' }}"

errors:
  - id: log_cause
    type: io.kestra.plugin.core.log.Log
    description: End the log with the cause, which the execution's banner then shows.
    level: ERROR
    message: >-
      {{ (errorLogs() | jq('(map(select(.taskId == "probe")) + [last] | map(values))[0].message // "See the warning above." | gsub("[[:space:]]+"; " ")
      | sub(".*Cannot find secret for key .(?<name>[A-Z0-9_]+).*"; "Set SECRET_" + .name + " in Kestra, and restart it.")') | first) }}
