id: batch-webhook
namespace: company.team
description: |
  Takes OpenAI's batch events, drops duplicates, and keeps them for 30 days as evidence for the contract
  `openai.batch.completed`. A `batch.failed` or `batch.expired` event runs the sentinel at once, and any event wakes
  the verifications of its batch if the poller is on.

  It is off until the secret `BATCH_SENTINEL_WEBHOOK_KEY` is set, which is the last part of its URL, and an account in
  `batch-sentinel.yaml` has a `webhook`. On Kestra 2.x it checks each signature. Kestra 1.3 does not keep the signed
  bytes, so there an event counts only if the provider's own record agrees. A refused delivery ends as WARNING.

concurrency:
  limit: 1  # Deliveries for one batch share one KV entry.
  behavior: QUEUE

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  secrets: webhooks
  stored: {events: "{{ outputs.receive.vars.key ?? '' }}"}
  job: >-
    {{ (outputs.receive.vars.event is defined ? {'event': outputs.receive.vars.event} : {'signatures': vars.secrets == 'webhooks',
    'received_at': execution.startDate, 'headers': trigger.headers ?? {}, 'body': trigger.body ?? null}) | toJson }}

triggers:
  - id: openai_event
    type: io.kestra.plugin.core.trigger.Webhook
    description: The URL to give OpenAI. It answers 404 while the secret is missing.
    key: "{{ secret('BATCH_SENTINEL_WEBHOOK_KEY') }}"
    fetchType: STORE

tasks:
  - id: settings
    type: io.kestra.plugin.core.debug.Return
    description: Read which accounts send events, and the names of their signing secrets.
    format: "{% set text = read('batch-sentinel.yaml') %}{% set parsed = yaml(text) %}{{ text }}"  # Broken YAML stops here.
    logLevel: INFO  # At DEBUG it would log the file, with any key that was pasted into it by mistake.

  - id: try_receive
    type: io.kestra.plugin.core.flow.Sequential
    description: Keep the retry of `receive` apart. Kestra may otherwise run it twice, and skip this flow's last task.
    tasks:
      - id: receive
        type: io.kestra.plugin.scripts.python.Script
        description: Check the delivery's size, signature, age and shape.
        timeout: PT10M
        retry: {type: constant, interval: PT10S, maxAttempts: 3}
        taskRunner: {type: io.kestra.plugin.core.runner.Process}
        pythonVersion: "3.12"
        dependencies: "{{ vars.dependencies }}"
        namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
        script: import runpy, sys; sys.argv[1:] = ["webhook.receive"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
        env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
        inputFiles:
          job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
          body: "{{ trigger.uri ?? '' }}"

  - id: label
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution with its batch, and with what became of the delivery.
    labels: {status: "{{ outputs.receive.vars.delivery }}", batch: "{{ outputs.receive.vars.batch_id ?? 'none' }}"}

  - id: route
    type: io.kestra.plugin.core.flow.Switch
    description: Only an accepted delivery becomes evidence.
    value: "{{ outputs.receive.vars.delivery }}"
    cases:
      ACCEPTED:
        - id: record
          type: io.kestra.plugin.scripts.python.Script
          description: Add the event to those of its batch, unless it is there already.
          timeout: PT10M
          retry: {type: constant, interval: PT10S, maxAttempts: 3}
          taskRunner: {type: io.kestra.plugin.core.runner.Process}
          pythonVersion: "3.12"
          dependencies: "{{ vars.dependencies }}"
          namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
          script: import runpy, sys; sys.argv[1:] = ["webhook.record"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
          inputFiles: {job: "{{ render(read(vars.code ~ '/job.pebble')) }}"}
        - id: save
          type: io.kestra.plugin.core.kv.Set
          description: Keep the batch's events where batch-verify looks for them.
          key: "{{ outputs.receive.vars.key }}"
          kvType: JSON
          ttl: P30D
          value: "{{ outputs.record.vars.events }}"
        - id: wake
          type: io.kestra.plugin.core.flow.Subflow
          description: Make the verifications of this batch poll now.
          runIf: "{{ outputs.record.vars.wake }}"
          namespace: "{{ flow.namespace }}"
          flowId: batch-poller
          wait: false
          transmitFailed: false
          inputs: {batch_id: "{{ outputs.receive.vars.batch_id }}"}
        - id: run_sentinel
          type: io.kestra.plugin.core.flow.Subflow
          description: After a failure event, run the sentinel now. It reads the batch itself, and shares the hourly run's memory.
          runIf: "{{ outputs.record.vars.run_sentinel }}"
          namespace: "{{ flow.namespace }}"
          flowId: batch-job-sentinel
          wait: false
          transmitFailed: false
        - id: resolve
          type: io.kestra.plugin.core.flow.Subflow
          description: Resolve PagerDuty's incident, if this flow was broken.
          runIf: "{{ outputs.record.vars.notification is defined }}"
          namespace: "{{ flow.namespace }}"
          flowId: batch-notify
          wait: false
          transmitFailed: false
          inputs: {notification: "{{ outputs.record.vars.notification }}"}
      IGNORED:
        - id: log_ignored
          type: io.kestra.plugin.core.log.Log
          description: The event is not about a batch.
          message: Ignored an event that is not about a batch.
    defaults:
      - id: refuse
        type: io.kestra.plugin.core.execution.Fail
        description: End as WARNING. It pages nobody, since anyone who has the URL could then do so.
        allowFailure: true
        errorMessage: "The delivery was refused. {{ outputs.receive.vars.why }}"

errors:
  - id: label_broken
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution.
    labels: {status: BROKEN}

  - id: count_broken
    type: io.kestra.plugin.core.metric.Publish
    description: Count it, unless its outcome was counted.
    runIf: "{{ outputs.receive.vars.delivery is not defined }}"
    metrics: [{type: counter, name: deliveries.broken, value: 1}]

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
    inputs: {failure: "{{ outputs.failure.value ?? '{}' }}", consequence: A webhook event may be lost.}

  - id: log_cause
    type: io.kestra.plugin.core.log.Log
    description: End the log with the cause, which the execution's banner then shows.
    level: ERROR
    message: "{{ outputs.page_broken_flow.outputs.message ?? 'See the errors above.' }}"
