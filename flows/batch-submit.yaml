id: batch-submit
namespace: company.team
description: |
  Checks a request file and submits it as one batch, at most once for its key. A second run adopts the batch of the
  first. It does not wait for the batch: `batch-run` submits and verifies, and takes a file of any size.

  It ends SUCCESS with a batch, and otherwise FAILED. If it cannot tell whether a batch exists, it stops and says what
  to look for. Answer by starting it anew with the same file and key, and with `adopt` or `again`.

concurrency:
  limit: 1  # The KV store has no lock, so simultaneous runs for one key must take turns.
  behavior: QUEUE

inputs:
  - id: requests
    type: FILE
    displayName: Request file
    description: JSONL in the provider's own shape, one request on each line.
  - id: key
    type: STRING
    required: false
    displayName: Key
    description: What makes two runs the same job, such as nightly-2026-03-01. Left empty, it is the content's digest.
  - id: account
    type: STRING
    required: false
    displayName: Account
    description: An account's name in batch-sentinel.yaml. Left empty, the only one that fits the lines is taken.
  - id: model
    type: STRING
    required: false
    displayName: Model
    description: Only for a provider whose request lines do not name it.
  - id: pipeline
    type: STRING
    required: false
    displayName: Pipeline
    description: A pipeline's name in batch-sentinel.yaml. The batch is labelled with it.
  - id: metadata
    type: JSON
    required: false
    displayName: Metadata
    description: 'Labels for the batch, such as `{"team": "support"}`.'
  - id: again
    type: BOOL
    defaults: false
    displayName: Submit again
    description: Create a new batch although the key has one, or may have. It is billed.
  - id: adopt
    type: STRING
    required: false
    displayName: Batch to adopt
    description: Take the batch with this id as the key's, and create none.
  - id: may_create
    type: SELECT  # Kestra's form would send a BOOL that is on by default as false.
    values: ["true", "false"]
    allowCustomValue: true
    defaults: "true"
    displayName: Create a batch if the key has none
    description: False only adopts. A key without a batch is then REFUSED, as no_batch.
  - id: notify
    type: SELECT  # Kestra's form would send a BOOL that is on by default as false.
    values: ["true", "false"]
    allowCustomValue: true
    defaults: "true"
    displayName: Send a message if there is no batch
    description: False is for a caller that reports the outcome itself. A broken flow pages all the same.
  - id: part
    type: STRING
    required: false
    displayName: Part of a job
    description: Set by batch-run. Leave it empty.

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  secrets: keys
  account: "{{ inputs.account ?? '' }}"
  stored: {record: "{{ outputs.check.vars.record_key ?? '' }}", owners: batch-sentinel.submission.owners}
  job: >-
    {{ {'ready': outputs.prepare.vars.ready ?? {}, 'run': labels.system.correlationId ?? execution.id,
    'attempts': taskrun.attemptsCount} | toJson }}
  brief: >-
    {{ outputs.page_broken_flow.outputs.message ?? fromJson(outputs.ending.value ?? '{}').brief ?? 'The execution was stopped. Execute the flow again with the same inputs to go on.' }}{{
    (outputs.notify.state ?? 'SUCCESS') == 'SUCCESS' ? '' : ' Not every destination was reached: see the subflow of the task `notify`.' }}

tasks:
  - id: settings
    type: io.kestra.plugin.core.debug.Return
    description: Read the settings once, so that every step goes to the same account.
    format: "{% set text = read('batch-sentinel.yaml') %}{% set parsed = yaml(text) %}{{ text }}"  # Broken YAML stops here.
    logLevel: INFO  # At DEBUG it would log the file, with any key that was pasted into it by mistake.

  - id: try_secrets
    type: io.kestra.plugin.core.flow.Sequential
    description: Keep the retry of `secrets` apart. Kestra may otherwise run it twice, and skip this flow's last task.
    tasks:
      - id: secrets
        type: io.kestra.plugin.core.debug.Return
        description: List the names of the secrets that are set. Each missing one costs an attempt, and is then left out.
        format: "{{ render(read(vars.code ~ '/secrets-found.pebble')) }}"
        retry: {type: constant, interval: PT0.1S, maxAttempts: 25}

  - id: check
    type: io.kestra.plugin.scripts.python.Script
    description: Run preflight on the file, choose the account, and name the key's record.
    timeout: PT10M
    taskRunner: {type: io.kestra.plugin.core.runner.Process}
    pythonVersion: "3.12"
    dependencies: "{{ vars.dependencies }}"
    namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
    script: import runpy, sys; sys.argv[1:] = ["submission.check"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
    env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
    inputFiles:
      job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
      requests.jsonl: "{{ inputs.requests }}"
    outputFiles: [report.md]

  - id: prepare
    type: io.kestra.plugin.scripts.python.Script
    description: Look for the key's batch. If there is none, upload the file and write the intent. This costs nothing.
    runIf: "{{ outputs.check.vars.record_key is defined }}"
    timeout: PT1H
    taskRunner: {type: io.kestra.plugin.core.runner.Process}
    pythonVersion: "3.12"
    dependencies: "{{ vars.dependencies }}"
    namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
    script: import runpy, sys; sys.argv[1:] = ["submission.prepare"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
    env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
    inputFiles:
      job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
      requests.jsonl: "{{ inputs.requests }}"
    outputFiles: [report.md]

  - id: save_intent
    type: io.kestra.plugin.core.kv.Set
    description: Put the intent on record before the call, so that no crash can hide a batch.
    runIf: "{{ outputs.prepare.vars.record is defined }}"
    key: "{{ outputs.check.vars.record_key }}"
    kvType: JSON
    ttl: P30D
    value: "{{ outputs.prepare.vars.record }}"

  - id: create
    type: io.kestra.plugin.scripts.python.Script
    description: Look once more, since Kestra reruns a task that was killed, then make the one create call. Add no retry.
    runIf: "{{ outputs.prepare.vars.ready is defined }}"
    timeout: PT1H
    taskRunner: {type: io.kestra.plugin.core.runner.Process}
    pythonVersion: "3.12"
    dependencies: "{{ vars.dependencies }}"
    namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
    script: import runpy, sys; sys.argv[1:] = ["submission.create"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
    env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
    inputFiles:
      job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
      requests.jsonl: "{{ inputs.requests }}"
    outputFiles: [report.md]

  - id: save_outcome
    type: io.kestra.plugin.core.kv.Set
    description: Put on record what came of the call.
    runIf: "{{ outputs.create.vars.record is defined }}"
    key: "{{ outputs.check.vars.record_key }}"
    kvType: JSON
    ttl: P30D
    value: "{{ outputs.create.vars.record }}"

  - id: save_owners
    type: io.kestra.plugin.core.kv.Set
    description: Note whose the batch is, so that no other key adopts it.
    runIf: "{{ (outputs.create.vars.owners ?? outputs.prepare.vars.owners ?? '') is not empty }}"
    key: "{{ vars.stored.owners }}"
    kvType: JSON
    ttl: P30D
    value: "{{ outputs.create.vars.owners ?? outputs.prepare.vars.owners }}"

  - id: ending
    type: io.kestra.plugin.core.debug.Return
    description: Take the outcome from the step that reached one.
    format: "{{ (outputs.create.vars.ending ?? outputs.prepare.vars.ending ?? outputs.check.vars.ending) | toJson }}"

  - id: save_submitted
    type: io.kestra.plugin.core.kv.Set
    description: Note what was submitted, so that batch-verify needs only the batch's id.
    runIf: "{{ (fromJson(outputs.ending.value).submitted ?? '') is not empty }}"
    key: "batch-sentinel.submitted.{{ fromJson(outputs.ending.value).batch_id | md5 }}"
    kvType: JSON
    ttl: P30D
    value: >-
      {% set ending = fromJson(outputs.ending.value) %}{{ fromJson(ending.submitted) | merge({'batch_id': ending.batch_id,
      'account': ending.account, 'intent': ending.intent ?? {}, 'requests': inputs.requests}) | toJson }}

  - id: label
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution with its batch and its status.
    labels:
      batch: "{{ fromJson(outputs.ending.value).batch_id ?? 'none' }}"
      status: "{{ fromJson(outputs.ending.value).status }}"

  - id: notify
    type: io.kestra.plugin.core.flow.Subflow
    description: Post a refusal to Slack. Page if there may be a batch, since a pause would hold up every other submission.
    runIf: "{{ (fromJson(outputs.ending.value).notification ?? '') is not empty }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-notify
    inheritLabels: true
    transmitFailed: false
    inputs: {notification: "{{ fromJson(outputs.ending.value).notification }}"}

  - id: stop_without_batch
    type: io.kestra.plugin.core.execution.Fail
    description: End as FAILED, which stops the caller and keeps the outputs.
    runIf: "{{ not (['SUBMITTED', 'ADOPTED'] contains labels.status) }}"
    errorMessage: "The submission is {{ labels.status }}."

errors:
  - id: broken
    type: io.kestra.plugin.core.flow.If
    description: Report a failure of the flow itself. An outcome has had its message.
    condition: "{{ (tasks.stop_without_batch.state ?? '') != 'FAILED' }}"
    then:
      - id: label_broken
        type: io.kestra.plugin.core.execution.Labels
        description: Label the execution.
        labels: {status: "{{ fromJson(outputs.ending.value ?? '{}').status ?? 'UNKNOWN' }}"}
      - id: count_broken
        type: io.kestra.plugin.core.metric.Publish
        description: Count it, unless its outcome was counted.
        runIf: "{{ outputs.ending.value is not defined }}"
        metrics: [{type: counter, name: submission.unknown, value: 1}]
      - id: failure
        type: io.kestra.plugin.core.debug.Return
        description: Collect the errors, which only a worker can read.
        format: "{{ {'errors': errorLogs(), 'tasks': tasks} | toJson }}"
        allowFailure: true
      - id: page_broken_flow
        type: io.kestra.plugin.core.flow.Subflow
        description: Page with the cause.
        namespace: "{{ flow.namespace }}"
        flowId: batch-broken
        inheritLabels: true
        transmitFailed: false
        inputs: {failure: "{{ outputs.failure.value ?? '{}' }}", consequence: "A new execution with the same file and key looks for the batch before it submits, unless Submit again is on."}

finally:
  - id: log_ending
    type: io.kestra.plugin.core.log.Log
    description: End the log with the outcome and what to do. The banner of a failed execution shows it too.
    level: "{{ tasks.broken is defined ? 'ERROR' : 'INFO' }}"
    message: "{{ render(vars.brief, recursive=false) }}"

# docs/flows.md describes these. Kestra's UI opens the one with the shortest id, which is `brief`.
outputs:
  - {id: brief, type: STRING, value: "{{ render(vars.brief, recursive=false) }}"}
  - {id: batch_id, type: STRING, required: false, value: "{{ fromJson(outputs.ending.value ?? '{}').batch_id ?? null }}"}
  - {id: status, type: STRING, value: "{{ fromJson(outputs.ending.value ?? '{}').status ?? 'UNKNOWN' }}"}
  - {id: reason, type: STRING, value: "{{ fromJson(outputs.ending.value ?? '{}').reason ?? 'flow_failed' }}"}
  - {id: message, type: STRING, value: "{{ fromJson(outputs.ending.value ?? '{}').message ?? outputs.page_broken_flow.outputs.message ?? 'The execution was stopped before it had an outcome. Execute the flow again with the same inputs to go on.' }}"}
  - {id: verifiable, type: BOOL, value: "{{ fromJson(outputs.ending.value ?? '{}').verifiable ?? false }}"}
  - {id: account, type: STRING, required: false, value: "{{ fromJson(outputs.ending.value ?? '{}').account ?? null }}"}
  - {id: started_at, type: STRING, required: false, value: "{{ fromJson(outputs.ending.value ?? '{}').started_at ?? null }}"}
  - {id: replaces, type: STRING, required: false, value: "{{ fromJson(outputs.ending.value ?? '{}').replaces ?? null }}"}
  - {id: dedup_key, type: STRING, required: false, value: "{{ fromJson(outputs.ending.value ?? '{}').dedup_key ?? null }}"}
  - {id: intent, type: JSON, value: "{{ (fromJson(outputs.ending.value ?? '{}').intent ?? {}) | toJson }}"}
  - {id: candidates, type: JSON, value: "{{ (fromJson(outputs.ending.value ?? '{}').candidates ?? []) | toJson }}"}
  - {id: outcome, type: JSON, value: "{{ fromJson(outputs.ending.value ?? '{}').outcome ?? '{}' }}"}
  - {id: report, type: FILE, required: false, value: "{{ outputs.create.outputFiles['report.md'] ?? outputs.prepare.outputFiles['report.md'] ?? outputs.check.outputFiles['report.md'] ?? null }}"}
