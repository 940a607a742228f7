id: batch-job-sentinel
namespace: company.team
description: |
  Judges every recent LLM batch in the accounts of `batch-sentinel.yaml`, and ends with a `status`: HEALTHY, WARNING,
  CRITICAL, LOW_VOLUME (no batch to judge) or UNREACHABLE (an account could not be read).

  It only reads. A warning goes to Slack and Teams, and anything worse also to `batch-escalate` and PagerDuty. You are
  notified of each problem once, then every 12 hours while someone can still act on it, and once more when it clears.
  `status` is never muted.

concurrency:
  limit: 1  # Runs share one alert memory.
  behavior: QUEUE

inputs:
  - id: lookback_hours
    type: INT
    defaults: 48
    min: 1
    max: 8784
    displayName: Lookback (hours)
    description: Judge the batches that were created or ended this recently. Unfinished ones are judged at any age.
  - id: expiry_warning_hours
    type: INT
    defaults: 4
    min: 0
    max: 8784
    displayName: Expiry warning (hours)
    description: Warn of an unfinished batch that has less time than this before its deadline.
  - id: warning_failed_request_pct
    type: FLOAT
    defaults: 2.0
    min: 0
    max: 100
    displayName: Warning threshold (% of requests failed)
    description: This share of failed requests is a WARNING, in one batch or over an account's completed batches. It must be above 0.
  - id: critical_failed_request_pct
    type: FLOAT
    defaults: 10.0
    min: 0
    max: 100
    displayName: Critical threshold (% of requests failed)
    description: This share of failed requests is CRITICAL. It may not be under the warning threshold.
  - id: account
    type: STRING
    required: false
    displayName: Account
    description: One account's name in batch-sentinel.yaml. Leave it empty for all of them.

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  secrets: keys hooks
  account: "{{ inputs.account ?? '' }}"
  stored:
    memory: batch-sentinel.memory.all
    acknowledgements: batch-sentinel.acknowledgements
    # Format 1 kept a memory for each set of inputs.
    memory_of_inputs: >-
      batch-sentinel.memory.{{ [inputs.lookback_hours, inputs.expiry_warning_hours, inputs.warning_failed_request_pct,
      inputs.critical_failed_request_pct, inputs.account ?? ''] | toJson | md5 }}
    memory_of_defaults: "batch-sentinel.memory.{{ [48, 4, 2.0, 10.0, ''] | toJson | md5 }}"
  job: >-
    {{ {'unlisted': outputs.submitted['keys'] is not defined or outputs.manifests['keys'] is not defined
    or ((outputs.settings.value contains 'collect_within_hours') and outputs.collected['keys'] is not defined)} | toJson }}
  delivered: "{{ outputs.judge.vars.notification is not defined or (outputs.notify.state ?? '') == 'SUCCESS' }}"
  queued: "{{ outputs.judge.vars.has_update is not defined or (outputs.deliver.state ?? '') == 'SUCCESS' }}"
  brief: >-
    {{ outputs.page_broken_flow.outputs.message ?? outputs.judge.vars.brief ?? 'There is no status. See the errors in the log.' }}{{
    (outputs.notify.state ?? 'SUCCESS') == 'SUCCESS' ? '' : ' The message was not delivered, and the next run sends it again.' }}{{
    (outputs.deliver.outputs.delivered ?? true) ? '' : ' ' ~ outputs.deliver.outputs.brief }}

triggers:
  - id: hourly_check
    type: io.kestra.plugin.core.trigger.Schedule
    description: Off until `schedule` is set in batch-sentinel.yaml and the flows are installed again.
    recoverMissedSchedules: LAST
    cron: "10 * * * *"
    disabled: true

tasks:
  - id: settings
    type: io.kestra.plugin.core.debug.Return
    description: Read the accounts, the pipelines and the names of their secrets.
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

  - id: submitted
    type: io.kestra.plugin.core.kv.GetKeys
    description: Find what batch-submit has sent, since not every provider keeps a batch's job and pipeline.
    prefix: batch-sentinel.submitted.
    allowFailure: true
    allowWarning: true

  - id: manifests
    type: io.kestra.plugin.core.kv.GetKeys
    description: Find the jobs of batch-run.
    prefix: batch-sentinel.job.
    allowFailure: true
    allowWarning: true

  - id: collected
    type: io.kestra.plugin.core.kv.GetKeys
    description: Find the batches that were read or verified.
    runIf: "{{ outputs.settings.value contains 'collect_within_hours' }}"
    prefix: batch-sentinel.collected.
    allowFailure: true
    allowWarning: true

  - id: judge
    type: io.kestra.plugin.scripts.python.Script
    description: List each account's batches, apply the health rules, and work out which alerts are new.
    timeout: PT20M
    taskRunner: {type: io.kestra.plugin.core.runner.Process}
    pythonVersion: "3.12"
    dependencies: "{{ vars.dependencies }}"
    namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
    script: import runpy, sys; sys.argv[1:] = ["sentinel.judge"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
    env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
    inputFiles:
      job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
      submitted: >-
        {% for key in outputs.submitted['keys'] ?? [] %}{% set value = kv(key, namespace=flow.namespace, errorOnMissing=false) %}{{
        (value ?? {}) | toJson | base64encode }} {% endfor %}
      manifests: >-
        {% for key in outputs.manifests['keys'] ?? [] %}{% set value = kv(key, namespace=flow.namespace, errorOnMissing=false) %}{{
        (value ?? {}) | toJson | base64encode }} {% endfor %}
      collected: "{{ (outputs.collected['keys'] ?? []) | join(' ') }}"
    outputFiles: [report.md, "memory*.json", "update*.json"]

  - id: label
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution, so that the list of executions can be filtered by status.
    labels: {status: "{{ outputs.judge.vars.status }}"}

  - id: refuse
    type: io.kestra.plugin.core.execution.Fail
    description: A person typed a wrong input. They see the cause, and nobody is paged.
    runIf: "{{ labels.status == 'REFUSED' }}"
    errorMessage: An input is wrong.

  - id: send
    type: io.kestra.plugin.core.flow.Parallel
    description: No destination waits for another.
    tasks:
      - id: notify
        type: io.kestra.plugin.core.flow.Subflow
        description: Send one message for all that is new or due for a reminder. CRITICAL and UNREACHABLE page.
        runIf: "{{ outputs.judge.vars.notification is defined }}"
        namespace: "{{ flow.namespace }}"
        flowId: batch-notify
        inheritLabels: true
        transmitFailed: false
        inputs: {notification: "{{ outputs.judge.vars.notification }}"}
      - id: deliver
        type: io.kestra.plugin.core.flow.Subflow
        description: Open and resolve PagerDuty's incidents, and post to Teams.
        runIf: "{{ outputs.judge.vars.has_update is defined }}"
        namespace: "{{ flow.namespace }}"
        flowId: batch-deliver
        inheritLabels: true
        transmitFailed: false
        inputs: {update: "{{ outputs.judge.outputFiles['update.json'] }}"}

  - id: label_undelivered
    type: io.kestra.plugin.core.execution.Labels
    description: Mark a run whose message did not get through. The log of a subflow of `send` has the cause.
    runIf: "{{ render(vars.delivered) != 'true' or not (outputs.deliver.outputs.delivered ?? true) }}"
    labels: {message: undelivered}

  - id: remember
    type: io.kestra.plugin.core.kv.Set
    description: Save the open batches, and the alerts that were delivered or are in the outbox. The next run sends the others.
    key: "{{ vars.stored.memory }}"
    kvType: JSON
    ttl: P30D
    value: >-
      {{ read(outputs.judge.outputFiles['memory' ~ (render(vars.delivered) == 'true' ? '-delivered' : '')
      ~ (render(vars.queued) == 'true' ? '' : '-unqueued') ~ '.json']) }}

  - id: forget_memory_of_inputs
    type: io.kestra.plugin.core.kv.Delete
    description: Remove format 1's memory for these inputs, which is now part of the shared one.
    runIf: "{{ outputs.judge.vars.took_over }}"
    key: "{{ render(vars.stored.memory_of_inputs) }}"

  - id: forget_memory_of_defaults
    type: io.kestra.plugin.core.kv.Delete
    description: Likewise its memory for the default inputs.
    runIf: "{{ outputs.judge.vars.took_over }}"
    key: "{{ render(vars.stored.memory_of_defaults) }}"

errors:
  - id: broken
    type: io.kestra.plugin.core.flow.If
    description: Page when the sentinel itself fails, so that a broken check never passes for healthy batches.
    condition: "{{ (tasks.refuse.state ?? '') != 'FAILED' }}"
    then:
      - id: label_broken
        type: io.kestra.plugin.core.execution.Labels
        description: Label the execution.
        labels: {status: "{{ outputs.judge.vars.status ?? 'UNREACHABLE' }}"}
      - id: count_broken
        type: io.kestra.plugin.core.metric.Publish
        description: Count it, unless its outcome was counted.
        runIf: "{{ outputs.judge.vars.status is not defined }}"
        metrics: [{type: counter, name: status.unreachable, value: 1}]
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
        inputs: {failure: "{{ outputs.failure.value ?? '{}' }}", consequence: "The health of the batches is unknown."}

finally:
  - id: log_ending
    type: io.kestra.plugin.core.log.Log
    description: End the log with the outcome and what to do. The banner of a failed execution shows it too.
    level: "{{ tasks.broken is defined ? 'ERROR' : (outputs.judge.vars.level ?? 'ERROR') }}"
    message: "{{ render(vars.brief, recursive=false) }}"

# docs/flows.md describes these. Kestra's UI opens the one with the shortest id, which is `brief`.
outputs:
  - {id: brief, type: STRING, value: "{{ render(vars.brief, recursive=false) }}"}
  - {id: status, type: STRING, value: "{{ outputs.judge.vars.status ?? 'UNREACHABLE' }}"}
  - {id: summary, type: JSON, value: "{{ outputs.judge.vars.summary ?? '{}' }}"}
  - {id: report, type: FILE, required: false, value: "{{ outputs.judge.outputFiles['report.md'] ?? null }}"}
