id: batch-acknowledge
namespace: company.team
description: |
  Tells the sentinel that someone has these batches in hand. Until the acknowledgement expires, it neither alerts on
  them nor counts them in its status. Their PagerDuty incidents are resolved. No verdict changes: `batch-verify` still
  refuses a bad batch.

concurrency:
  limit: 1  # All acknowledgements share one KV entry.
  behavior: QUEUE

inputs:
  - id: batch_ids
    type: STRING
    displayName: Batch ids
    description: One or many, with commas, spaces or line breaks between.
  - id: reason
    type: STRING
    displayName: Reason
    description: Why, for whoever is on call next.
  - id: expires_after
    type: DURATION
    defaults: PT72H
    displayName: Expires after
    description: Up to 30 days (PT720H). The default outlasts the sentinel's lookback. PT0S withdraws an acknowledgement.
  - id: allow_unknown
    type: BOOL
    defaults: false
    displayName: Allow unknown ids
    description: Take the ids as they are. Otherwise an id that neither the sentinel nor a provider knows is refused.

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  secrets: keys
  stored: {memory: batch-sentinel.memory.all, acknowledgements: batch-sentinel.acknowledgements, outbox: batch-sentinel.outbox}

tasks:
  - id: settings
    type: io.kestra.plugin.core.debug.Return
    description: Read the accounts, which are asked for an id that the sentinel has not seen.
    runIf: "{{ not inputs.allow_unknown }}"
    format: "{% set text = read('batch-sentinel.yaml') %}{% set parsed = yaml(text) %}{{ text }}"  # Broken YAML stops here.
    logLevel: INFO  # At DEBUG it would log the file, with any key that was pasted into it by mistake.

  - id: try_secrets
    type: io.kestra.plugin.core.flow.Sequential
    description: Keep the retry of `secrets` apart. Kestra may otherwise run it twice, and skip this flow's last task.
    tasks:
      - id: secrets
        type: io.kestra.plugin.core.debug.Return
        description: List the names of the secrets that are set. Each missing one costs an attempt, and is then left out.
        runIf: "{{ not inputs.allow_unknown }}"
        format: "{{ render(read(vars.code ~ '/secrets-found.pebble')) }}"
        retry: {type: constant, interval: PT0.1S, maxAttempts: 25}

  - id: acknowledge
    type: io.kestra.plugin.scripts.python.Script
    description: Check the ids, add them to the acknowledgements, and drop those that have expired.
    timeout: PT10M
    taskRunner: {type: io.kestra.plugin.core.runner.Process}
    pythonVersion: "3.12"
    dependencies: "{{ vars.dependencies }}"
    namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
    script: import runpy, sys; sys.argv[1:] = ["sentinel.acknowledge"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
    env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
    inputFiles: {job: "{{ render(read(vars.code ~ '/job.pebble')) }}"}
    outputFiles: [acknowledgements.json]

  - id: refuse
    type: io.kestra.plugin.core.execution.Fail
    description: An input is wrong, so nothing is saved.
    runIf: "{{ outputs.acknowledge.vars.status == 'REFUSED' }}"
    errorMessage: An input is wrong.

  - id: save
    type: io.kestra.plugin.core.kv.Set
    description: Save them for the sentinel's next run.
    key: "{{ vars.stored.acknowledgements }}"
    kvType: JSON
    ttl: P31D
    value: "{{ read(outputs.acknowledge.outputFiles['acknowledgements.json']) }}"

  - id: resolve
    type: io.kestra.plugin.core.flow.Subflow
    description: Resolve their incidents at PagerDuty.
    runIf: "{{ outputs.acknowledge.vars.resolves is defined }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-deliver
    transmitFailed: false

  - id: label
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution with its status and its first batch.
    labels: {status: "{{ outputs.acknowledge.vars.status }}", batch: "{{ outputs.acknowledge.vars.batch_id }}"}

  - id: log_done
    type: io.kestra.plugin.core.log.Log
    description: End the log with what was done.
    message: "{{ outputs.acknowledge.vars.brief }}{{ (outputs.resolve.outputs.delivered ?? true) ? '' : ' ' ~ outputs.resolve.outputs.brief }}"

errors:
  - id: label_failed
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution.
    labels: {status: REFUSED}

  - id: log_cause
    type: io.kestra.plugin.core.log.Log
    description: End the log with the cause, which the execution's banner then shows.
    level: ERROR
    message: >-
      {{ outputs.acknowledge.vars.brief ?? (errorLogs() | jq('(map(select(.taskId == "acknowledge")) + [last] | map(values))[0].message // "See the warning above." | gsub("[[:space:]]+"; " ")
      | sub(".*Cannot find secret for key .(?<name>[A-Z0-9_]+).*"; "Set SECRET_" + .name + " in Kestra, and restart it.")') | first) }}

# docs/flows.md describes these. Kestra's UI opens the one with the shortest id, which is `brief`.
outputs:
  - {id: brief, type: STRING, value: "{{ outputs.acknowledge.vars.brief ?? 'Nothing was acknowledged. See the log.' }}"}
  - {id: until, type: STRING, value: "{{ outputs.acknowledge.vars.until ?? 'not acknowledged' }}"}
