id: batch-verify
namespace: company.team
description: |
  Waits for one LLM batch without holding a worker, and verifies that its results may be used. Only its id is needed.

  Call it as a Subflow between submitting and loading. It ends SUCCESS only on VERIFIED, WARNING if a person chose to
  go on anyway, and otherwise FAILED, which stops the caller. Resume it only when it is paused in the task `ask`.

inputs:
  - id: batch_id
    type: STRING
    displayName: Batch id
    description: The id that the provider returned, such as batch_abc123 or msgbatch_abc123.
  - id: account
    type: STRING
    required: false
    displayName: Account
    description: An account's name in batch-sentinel.yaml. Left empty, each account that could own the batch is tried.
  - id: started_at
    type: DATETIME
    required: false
    displayName: Operation started at
    description: When your job began, before it submitted. An older batch is CONTRADICTED. The timeout counts from here.
  - id: contract
    type: STRING
    defaults: usable
    displayName: What to verify
    description: "`usable` (each request has one usable answer), `succeeded` (none failed), `stopped`, or a contract's id."
  - id: intent
    type: JSON
    required: false
    displayName: Intent
    description: 'What you submitted, to compare with the batch: `{"input_file_id": "file-abc", "request_count": 1000}`'
  - id: requests
    type: FILE
    required: false
    displayName: Request file
    description: The submitted JSONL. Anthropic, Gemini and xAI need it for ids, schemas and `retry`, except after batch-submit.
  - id: max_unusable_pct
    type: FLOAT
    required: false
    min: 0
    max: 100
    displayName: Tolerance (% of requests)
    description: The share of requests that may lack a usable answer. Left empty, it is the pipeline's, or 0.
  - id: accept
    type: MULTISELECT
    required: false
    values: [truncated, refused, empty, off_schema]
    displayName: Outcomes to accept
    description: Answers of these kinds count as usable, and go into the `usable` file.
  - id: answer_schema
    type: STRING
    required: false
    displayName: Answer schema
    description: A JSON Schema, as JSON or YAML. An answer that does not match it is `off_schema`.
  - id: checks
    type: ARRAY
    itemType: STRING
    required: false
    displayName: Checks
    description: jq programs, such as `is_id(.json.id)`. An answer for which one is not true is `off_schema`.
  - id: pipeline
    type: STRING
    required: false
    displayName: Pipeline
    description: A pipeline's name in batch-sentinel.yaml. It adds its checks, and supplies the fields that are left empty.
  - id: timeout
    type: STRING
    required: false
    displayName: Timeout
    description: Such as 2h or PT2H, from the operation's start, else from now. Left empty, it covers the provider's window.
  - id: keep_files
    type: SELECT  # Kestra's form would send a BOOL that is on by default as false.
    values: ["true", "false"]
    allowCustomValue: true
    defaults: "true"
    displayName: Keep the result files
    description: Store `usable`, `rejected` and `retry` with the execution. With false, results are read and checked but not stored.
  - id: rows
    type: FILE
    required: false
    displayName: Rows
    description: The table that the requests were built from. Its columns are joined to the output `table`.
  - id: id_column
    type: STRING
    required: false
    displayName: Id column
    description: The column of the rows that has their ids. Left empty, it is custom_id or id.
  - id: encoding
    type: STRING
    required: false
    displayName: Encoding
    description: Only for a CSV file that is not UTF-8, such as cp1252.
  - id: table_format
    type: SELECT
    required: false
    values: [parquet, csv, none]
    displayName: Table format
    description: The output `table` has a row for each request. Left empty, it is Parquet if there are rows, and otherwise none.
  - id: ask_person
    type: BOOL
    defaults: false
    displayName: Ask a person if not verified
    description: Page, then pause for up to a day, so that a person can stop or go on anyway. No answer means stop.
  - id: notify
    type: SELECT  # Kestra's form would send a BOOL that is on by default as false.
    values: ["true", "false"]
    allowCustomValue: true
    defaults: "true"
    displayName: Send a message if not verified
    description: False is for a caller that reports the verdict itself. A broken flow, and asking a person, page all the same.

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  table_dependencies: [amazon.ion==0.15.0, httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, minijinja==3.1.0, msgspec==0.23.0, pyarrow==27.0.0, PyYAML==6.0.5, tenacity==9.2.1]
  secrets: keys
  # Once the batch is found, only its account's secrets are read, so that another can be removed during the wait.
  account: "{{ kv(render(vars.stored.watch), namespace=flow.namespace, errorOnMissing=false).account ?? inputs.account ?? '' }}"
  stored:
    watch: "batch-sentinel.watch.{{ execution.id }}"
    submitted: "batch-sentinel.submitted.{{ inputs.batch_id | trim | md5 }}"
    events: >-
      {% set id = inputs.batch_id | trim %}batch-sentinel.events.{{
      id | replace({'^[A-Za-z0-9_.-]{1,128}$': ''}, regexp=true) == '' ? id : '_' ~ (id | md5) }}
  job: '{"has_poller": false}'  # Set when the flows are installed, as the poller's trigger is.
  going_on: "{{ (outputs.ask.onResume.decision ?? '') == 'Go on anyway' and (outputs.ask.onResume.reason ?? '') | trim != '' }}"
  brief: >-
    {% if outputs.ask.onResume is defined %}{{ outputs.ask.resumed.by ?? 'A person' }} chose "{{ outputs.ask.onResume.decision }}"
    {{ (outputs.ask.onResume.reason ?? '') | trim == '' ? 'without a reason, so the flow stops' : 'because: ' ~ (outputs.ask.onResume.reason | toJson) }}.
    {% elseif outputs.poll.vars.ask ?? false %}Nobody answered in time. {% endif %}{{
    outputs.page_broken_flow.outputs.message ?? outputs.poll.vars.brief ?? 'The verification was stopped, and the batch was not. Execute the flow again to go on.' }}{{
    (outputs.notify.state ?? 'SUCCESS') == 'SUCCESS' ? '' : (fromJson(outputs.poll.vars.notification) contains 'notice'
    ? ' Not every destination was reached' : ' Nobody was notified') ~ ': see the subflow of the task `notify`.' }}

tasks:
  - id: label_batch
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution with its batch, so that it can be found while it waits.
    labels: {batch: "{{ inputs.batch_id | trim | replace({'[^A-Za-z0-9_.:/=+-]|^$': '_'}, regexp=true) | abbreviate(512) }}"}

  - id: settings
    type: io.kestra.plugin.core.debug.Return
    description: Read the settings once, so that a later change to them cannot upset this wait.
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

  - id: wait
    type: io.kestra.plugin.core.flow.LoopUntil
    description: Poll until there is a verdict. The poll keeps the timeout, and says how long to pause.
    condition: "{{ not (outputs.poll.vars.waiting ?? true) }}"
    checkFrequency: {interval: PT1S}
    tasks:
      - id: poll
        type: io.kestra.plugin.scripts.python.Script
        description: Read the batch. If it has ended, check each result line, and write the verdict and the files.
        timeout: PT3H
        retry: {type: constant, interval: PT10S, maxAttempts: 3}
        taskRunner: {type: io.kestra.plugin.core.runner.Process}
        pythonVersion: "3.12"
        dependencies: "{{ vars.dependencies }}"
        namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
        script: import runpy, sys; sys.argv[1:] = ["verification.poll"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
        env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
        inputFiles:
          job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
          # For the first poll, and the one that reads the results. The last attempt goes without a file that was purged.
          requests.jsonl: >-
            {% set watch = kv(render(vars.stored.watch), namespace=flow.namespace, errorOnMissing=false) %}{{
            watch is null ? (inputs.requests ?? '') : (taskrun.attemptsCount < 2 ? (watch.fetch ?? '') : '') }}
        outputFiles: [report.md, receipt.json, summary.json, usable.jsonl, rejected.jsonl, retry.jsonl]
      - id: save_watch
        type: io.kestra.plugin.core.kv.Set
        description: Keep the state for the next poll.
        runIf: "{{ outputs.poll.vars.waiting }}"
        key: "{{ render(vars.stored.watch) }}"
        kvType: JSON
        ttl: P2D
        value: "{{ outputs.poll.vars.watch }}"
      - id: nap
        type: io.kestra.plugin.core.flow.Subflow
        description: Pause until the next poll is due, or until the poller sees that the batch has ended.
        runIf: "{{ outputs.poll.vars.nap is defined }}"
        namespace: "{{ flow.namespace }}"
        flowId: batch-nap
        inputs: {length: "{{ outputs.poll.vars.nap.length }}"}
        labels: {waits_for: "{{ outputs.poll.vars.nap.batch }}", waits_in: "{{ outputs.poll.vars.nap.account }}"}

  - id: label_verdict
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution with its verdict, and with the batch's id as its provider writes it.
    runIf: "{{ outputs.poll.vars.verdict is defined }}"  # Not so if the nap was killed.
    labels: {verdict: "{{ outputs.poll.vars.verdict }}", batch: "{{ outputs.poll.vars.batch_id ?? labels.batch }}"}

  - id: record_cost
    type: io.kestra.plugin.core.kv.Set
    description: Keep what the results showed for batch-report, since no listing has it. A failure changes no verdict.
    runIf: "{{ outputs.poll.vars.history is defined }}"
    key: "{{ outputs.poll.vars.history['key'] }}"
    kvType: JSON
    ttl: P62D
    value: "{{ outputs.poll.vars.history['value'] }}"
    allowFailure: true
    allowWarning: true

  - id: note_collected
    type: io.kestra.plugin.core.kv.Set
    description: Let the sentinel know that the batch was read or verified. A failure changes no verdict.
    runIf: "{{ outputs.poll.vars.collected is defined }}"
    key: "{{ outputs.poll.vars.collected }}"
    kvType: STRING
    ttl: P60D
    value: "{{ labels.batch }}"
    allowFailure: true
    allowWarning: true

  - id: acknowledge
    type: io.kestra.plugin.core.flow.Subflow
    description: Stop the sentinel's alerts on the batch that this one replaces, now that its requests are all redone.
    runIf: "{{ (outputs.poll.vars.redone ?? '') is not empty }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-acknowledge
    transmitFailed: false
    inputs: {batch_ids: "{{ outputs.poll.vars.redone }}", allow_unknown: true, reason: "Redone and verified in execution {{ execution.id }}."}

  - id: notify
    type: io.kestra.plugin.core.flow.Subflow
    description: Post FAILED. Page for any other verdict but VERIFIED, and to ask a person. VERIFIED resolves earlier pages.
    runIf: "{{ outputs.poll.vars.notification is defined }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-notify
    inheritLabels: true
    transmitFailed: false
    inputs: {notification: "{{ outputs.poll.vars.notification }}"}

  - id: try_table
    type: io.kestra.plugin.core.flow.Sequential
    description: Keep the retry of `table` apart. Kestra may otherwise run it twice, and skip this flow's last task.
    tasks:
      - id: table
        type: io.kestra.plugin.scripts.python.Script
        description: Write one row for each request, if a table is wanted and there are results.
        runIf: "{{ (inputs.table_format ?? ((inputs.rows ?? '') is empty ? 'none' : 'parquet')) != 'none' and outputs.poll.outputFiles['summary.json'] is defined }}"
        timeout: PT3H
        retry: {type: constant, interval: PT10S, maxAttempts: 3}
        taskRunner: {type: io.kestra.plugin.core.runner.Process}
        pythonVersion: "3.12"
        dependencies: "{{ vars.table_dependencies }}"
        namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**"]}
        script: import runpy, sys; sys.argv[1:] = ["tables.write"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
        inputFiles:
          job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
          rows: "{{ inputs.rows ?? '' }}"
          results/summary.json: "{{ outputs.poll.outputFiles['summary.json'] }}"
          results/usable.jsonl: "{{ outputs.poll.outputFiles['usable.jsonl'] }}"
          results/rejected.jsonl: "{{ outputs.poll.outputFiles['rejected.jsonl'] }}"
        outputFiles: ["table.*"]

  - id: log_evidence
    type: io.kestra.plugin.core.log.Log
    description: Show the person why. An `onPause` task would run on 1.3 even when nobody is asked.
    runIf: "{{ outputs.poll.vars.ask ?? false }}"
    level: WARN
    message: "{{ outputs.poll.vars.brief }} Resume the execution to decide."

  - id: ask
    type: io.kestra.plugin.core.flow.Pause
    description: Wait for a person to stop, or to go on anyway.
    runIf: "{{ outputs.poll.vars.ask ?? false }}"
    pauseDuration: PT24H
    onResume:
      - {id: batch, type: STRING, defaults: "{{ labels.batch }} is {{ labels.verdict }}. {{ outputs.poll.vars.message ?? '' }}", displayName: Batch, description: This is also the last line of the execution's log.}
      - {id: decision, type: SELECT, values: [Stop, Go on anyway], defaults: Stop, displayName: Decision, description: Going on lets the calling flow use the results. The verdict stays.}
      - {id: reason, type: STRING, required: false, displayName: Reason, description: Kept with the execution. Going on needs one.}

  - id: resolve
    type: io.kestra.plugin.core.flow.Subflow
    description: Resolve the incident that asked, now that a person has answered.
    runIf: "{{ outputs.ask.onResume is defined and outputs.poll.vars.answered is defined }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-notify
    inheritLabels: true
    transmitFailed: false
    inputs: {notification: "{{ outputs.poll.vars.answered }}"}

  - id: go_on_unverified
    type: io.kestra.plugin.core.execution.Fail
    description: A person chose to go on. End as WARNING, which lets the caller continue.
    runIf: "{{ render(vars.going_on) }}"
    allowFailure: true
    errorMessage: "The verdict is {{ labels.verdict }}, and a person chose to go on."

  - id: stop_unverified
    type: io.kestra.plugin.core.execution.Fail
    description: End as FAILED, which stops the caller and keeps the outputs.
    runIf: "{{ (outputs.poll.vars.verdict ?? '') != 'VERIFIED' and render(vars.going_on) != 'true' }}"
    errorMessage: The batch is not verified.

errors:
  - id: broken
    type: io.kestra.plugin.core.flow.If
    description: Report a failure of the flow itself. A verdict has had its message.
    condition: "{{ (tasks.stop_unverified.state ?? '') != 'FAILED' }}"
    then:
      - id: label_broken
        type: io.kestra.plugin.core.execution.Labels
        description: Label the execution.
        labels: {verdict: "{{ outputs.poll.vars.verdict ?? 'UNVERIFIABLE' }}"}
      - id: count_broken
        type: io.kestra.plugin.core.metric.Publish
        description: Count it, unless its outcome was counted.
        runIf: "{{ outputs.poll.vars.verdict is not defined }}"
        metrics: [{type: counter, name: verdict.unverifiable, value: 1}]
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
        inputs: {failure: "{{ outputs.failure.value ?? '{}' }}", consequence: "The batch {{ labels.batch ?? '' }} is not verified."}

finally:
  - id: log_ending
    type: io.kestra.plugin.core.log.Log
    description: End the log with the outcome and what to do. The banner of a failed execution shows it too.
    level: "{{ tasks.broken is defined ? 'ERROR' : (render(vars.going_on) == 'true' ? 'WARN' : 'INFO') }}"
    message: "{{ render(vars.brief, recursive=false) }}"

afterExecution:
  - id: forget_watch
    type: io.kestra.plugin.core.kv.Delete
    description: Remove the state of the wait, also after a kill.
    key: "{{ render(vars.stored.watch) }}"

# docs/flows.md describes these. Kestra's UI opens the one with the shortest id, which is `brief`.
outputs:
  - {id: brief, type: STRING, value: "{{ render(vars.brief, recursive=false) }}"}
  - {id: verdict, type: STRING, value: "{{ outputs.poll.vars.verdict ?? 'UNVERIFIABLE' }}"}
  - {id: reason, type: STRING, value: "{{ outputs.poll.vars.reason ?? 'flow_failed' }}"}
  - {id: message, type: STRING, value: "{{ outputs.poll.vars.message ?? outputs.page_broken_flow.outputs.message ?? 'The execution was stopped before it had an outcome. Execute the flow again with the same inputs to go on.' }}"}
  - {id: counts, type: JSON, value: "{{ (outputs.poll.vars.counts ?? {}) | toJson }}"}
  - {id: estimated_cost, type: JSON, value: "{{ outputs.poll.vars.cost ?? '{}' }}"}
  - {id: decision, type: JSON, value: "{{ outputs.ask.onResume is defined ? {'go_on': render(vars.going_on) == 'true', 'reason': outputs.ask.onResume.reason ?? '', 'resumed': outputs.ask.resumed ?? {} } | toJson : '{}' }}"}
  - {id: dedup_key, type: STRING, required: false, value: "{{ outputs.poll.vars.dedup_key ?? null }}"}
  - {id: report, type: FILE, required: false, value: "{{ outputs.poll.outputFiles['report.md'] ?? null }}"}
  - {id: receipt, type: FILE, required: false, value: "{{ outputs.poll.outputFiles['receipt.json'] ?? null }}"}
  - {id: summary, type: FILE, required: false, value: "{{ outputs.poll.outputFiles['summary.json'] ?? null }}"}
  - {id: usable, type: FILE, required: false, value: "{{ outputs.poll.outputFiles['usable.jsonl'] ?? null }}"}
  - {id: rejected, type: FILE, required: false, value: "{{ outputs.poll.outputFiles['rejected.jsonl'] ?? null }}"}
  - {id: retry, type: FILE, required: false, value: "{{ outputs.poll.outputFiles['retry.jsonl'] ?? null }}"}
  - {id: table, type: FILE, required: false, value: "{{ outputs.table.outputFiles[outputs.table.vars.file] ?? null }}"}
