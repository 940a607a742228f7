id: batch-run
namespace: company.team
description: |
  Takes a request file of any size to verified results. It splits the file, submits as many batches as the provider's
  queue takes, checks every answer, and retries if asked. It gives one usable file and one verdict, and holds no worker
  while it waits.

  It ends SUCCESS only on VERIFIED, WARNING if a person chose to go on anyway, and otherwise FAILED. Whatever stopped it,
  start a new execution with the same file and key: that adopts the batches which were paid for already.

inputs:
  - id: requests
    type: FILE
    required: false
    displayName: Request file
    description: JSONL in the provider's own shape, one request on each line. It may be gzipped. Or give Rows and Template, further down.
  - id: key
    type: STRING
    required: false
    displayName: Key
    description: What makes two runs the same job, such as nightly-2026-03-01. Left empty, it is the content, and a finished job is refused after 12 hours.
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
    description: A pipeline's name in batch-sentinel.yaml. It supplies the fields that are left empty, and labels the batches.
  - id: metadata
    type: JSON
    required: false
    displayName: Metadata
    description: 'Labels for each batch, such as `{"team": "support"}`.'
  - id: retry_once
    type: BOOL
    defaults: false
    displayName: Retry once
    description: >-
      If the job would fail, send the requests that are worth sending again in a second round. It is billed, and
      includes replies that were blank or had nothing of the schema, unless they are accepted.
  - id: retries
    type: INT
    required: false
    min: 0
    displayName: Retry rounds
    description: In place of Retry once, the number of times that unanswered requests may be sent again.
  - id: raise_max_tokens
    type: INT
    required: false
    min: 1
    displayName: Higher token limit
    description: Redo truncated answers with this limit, in a retry round. They are billed again.
  - id: trial
    type: INT
    required: false
    min: 1
    displayName: Trial
    description: Send this many requests first, and the rest only if they pass.
  - id: max_batch_requests
    type: INT
    required: false
    min: 1
    displayName: Most requests in a batch
    description: Left empty, it is the provider's limit.
  - id: budget
    type: FLOAT
    required: false
    min: 0
    displayName: Budget (USD)
    description: Send no batch whose highest cost would take the job past this. Left empty, it is the pipeline's, or none.
  - id: max_unusable_pct
    type: FLOAT
    required: false
    min: 0
    max: 100
    displayName: Tolerance (% of requests)
    description: The share of the original requests that may lack a usable answer. Left empty, it is the pipeline's, or 0.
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
  - id: timeout
    type: STRING
    required: false
    displayName: Timeout
    description: For each batch, from its submission, such as 2h. It also limits the wait for a full queue. Left empty, it covers the provider's window.
  - id: ask_person
    type: BOOL
    defaults: false
    displayName: Ask a person if not verified
    description: Page, then pause for up to a day, so that a person can stop or go on anyway. No answer means stop.
  - id: rows
    type: FILE
    required: false
    displayName: Rows
    description: A table as CSV, Parquet, JSONL or ION, such as a query's stored output. Each row becomes a request.
  - id: template
    type: STRING
    required: false
    displayName: Template
    description: The body of a request as YAML or JSON. In its strings, a column's name in double braces stands for its value.
  - id: id_column
    type: STRING
    required: false
    displayName: Id column
    description: The column of the rows that has their ids. Left empty, it is custom_id or id.
  - id: table_format
    type: SELECT
    required: false
    values: [parquet, csv, none]
    displayName: Table format
    description: The output `table` has a row for each request. Left empty, it is Parquet if there are rows, and otherwise none.
  - id: encoding
    type: STRING
    required: false
    displayName: Encoding
    description: Only for a CSV file that is not UTF-8, such as cp1252.
  - id: endpoint
    type: STRING
    required: false
    displayName: Endpoint
    description: Only for a template whose endpoint does not follow from its body and model.
  - id: again
    type: BOOL
    defaults: false
    displayName: Submit again
    description: Send a batch that is stuck or failed as a whole, or else pay for a finished job once more.
  - id: adopt
    type: STRING
    required: false
    displayName: Batch to adopt
    description: Take the batch with this id for the submission whose outcome is unknown.
  - id: round
    type: SELECT
    values: [first, retry]
    defaults: first
    displayName: Round
    description: Choose retry if Submit again or Batch to adopt is about a retry round. Submit again then allows one more round.

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  table_dependencies: [amazon.ion==0.15.0, httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, minijinja==3.1.0, msgspec==0.23.0, pyarrow==27.0.0, PyYAML==6.0.5, tenacity==9.2.1]
  secrets: keys
  account: "{{ outputs.survey.vars.account ?? inputs.account ?? '' }}"
  stored:
    manifest: "{{ outputs.survey.vars.manifest_key ?? '' }}"
    state: "batch-sentinel.run.{{ execution.id }}"
  requests: "{{ outputs.build.outputFiles['requests.jsonl'] ?? inputs.requests ?? '' }}"
  job: >-
    {{ {'survey': outputs.survey.vars.survey ?? '', 'run': labels.system.correlationId ?? execution.id,
    'surveyed': (outputs.survey.outputFiles ?? {}) | merge({'requests.jsonl': render(vars.requests)}),
    'refusal': outputs.build.vars.refusal ?? '', "has_poller": false} | toJson }}
  going_on: "{{ (outputs.ask.onResume.decision ?? '') == 'Go on anyway' and (outputs.ask.onResume.reason ?? '') | trim != '' }}"
  brief: >-
    {% if outputs.ask.onResume is defined %}{{ outputs.ask.resumed.by ?? 'A person' }} chose "{{ outputs.ask.onResume.decision }}"
    {{ (outputs.ask.onResume.reason ?? '') | trim == '' ? 'without a reason, so the flow stops' : 'because: ' ~ (outputs.ask.onResume.reason | toJson) }}.
    {% elseif outputs.step.vars.ending.ask ?? false %}Nobody answered in time. {% endif %}{{
    outputs.page_broken_flow.outputs.message ?? outputs.step.vars.ending.brief ?? 'The execution was stopped, and its batches were not. Execute the flow again with the same inputs to go on.' }}{{
    (outputs.notify.state ?? 'SUCCESS') == 'SUCCESS' ? '' : (fromJson(outputs.step.vars.ending.notification) contains 'notice'
    ? ' Not every destination was reached' : ' Nobody was notified') ~ ': see the subflow of the task `notify`.' }}

tasks:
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

  - id: try_build
    type: io.kestra.plugin.core.flow.Sequential
    description: Keep the retry of `build` apart. Kestra may otherwise run it twice, and skip this flow's last task.
    tasks:
      - id: build
        type: io.kestra.plugin.scripts.python.Script
        description: Make a request for each row, and check that the worker can write the table.
        runIf: "{{ (inputs.rows ?? inputs.template ?? '') is not empty or (inputs.table_format ?? 'none') != 'none' }}"
        timeout: PT3H
        retry: {type: constant, interval: PT10S, maxAttempts: 3}
        taskRunner: {type: io.kestra.plugin.core.runner.Process}
        pythonVersion: "3.12"
        dependencies: "{{ vars.table_dependencies }}"
        namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**"]}
        script: import runpy, sys; sys.argv[1:] = ["tables.build"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
        inputFiles:
          job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
          rows: "{{ inputs.rows ?? '' }}"
        outputFiles: [requests.jsonl]

  - id: try_survey
    type: io.kestra.plugin.core.flow.Sequential
    description: Keep the retry of `survey` apart. Kestra may otherwise run it twice, and skip this flow's last task.
    tasks:
      - id: survey
        type: io.kestra.plugin.scripts.python.Script
        description: Check the inputs and every request, and split the file, before anything is paid for.
        timeout: PT1H
        retry: {type: constant, interval: PT10S, maxAttempts: 3}
        taskRunner: {type: io.kestra.plugin.core.runner.Process}
        pythonVersion: "3.12"
        dependencies: "{{ vars.dependencies }}"
        namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
        script: import runpy, sys; sys.argv[1:] = ["running.survey"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
        env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
        inputFiles:
          job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
          requests.jsonl: "{{ render(vars.requests) }}"
        outputFiles: ["new/*"]

  - id: work
    type: io.kestra.plugin.core.flow.LoopUntil
    description: Each turn asks the planner, and then submits one batch, has several read, or pauses.
    condition: "{{ outputs.step.vars.ending is defined }}"
    checkFrequency: {interval: PT1S}
    tasks:
      - id: step
        type: io.kestra.plugin.scripts.python.Script
        description: Poll the batches, collect those that have ended, and say what comes next. At the end, merge them.
        timeout: PT3H
        retry: {type: constant, interval: PT10S, maxAttempts: 3}
        taskRunner: {type: io.kestra.plugin.core.runner.Process}
        pythonVersion: "3.12"
        dependencies: "{{ vars.dependencies }}"
        namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
        script: import runpy, sys; sys.argv[1:] = ["running.step"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
        env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
        # The files that the last turn asked for. The last attempt goes without them, in case one was purged.
        inputFiles: >-
          {% set state = kv(render(vars.stored.state), namespace=flow.namespace, errorOnMissing=false) %}{{
          {'state': state is null or taskrun.attemptsCount > 1 ? {} : state, 'job': render(read(vars.code ~ '/job.pebble'))}
          | jq('(.state.files + (.state.written // {} | with_entries(.key |= ltrimstr("new/")))) as $uris
          | reduce (.state.fetch // [] | .[] | select($uris[.])) as $name ({job: .job}; .[$name] = $uris[$name])') | first | toJson }}
        outputFiles: [state.json, manifest.json, report.md, "new/*", "out/*"]
      - id: save_manifest
        type: io.kestra.plugin.core.kv.Set
        description: Put the job on record under its key, before anything is paid for.
        runIf: "{{ outputs.step.outputFiles['manifest.json'] is defined }}"
        key: "{{ outputs.survey.vars.manifest_key }}"
        kvType: JSON
        ttl: P30D
        value: "{{ read(outputs.step.outputFiles['manifest.json']) }}"
      - id: record_cost
        type: io.kestra.plugin.core.kv.Set
        description: Keep what this turn's batches showed for batch-report. A failure changes no verdict.
        runIf: "{{ outputs.step.vars.history is defined }}"
        key: "{{ outputs.step.vars.history['key'] }}"
        kvType: JSON
        ttl: P62D
        value: "{{ outputs.step.vars.history['value'] }}"
        allowFailure: true
        allowWarning: true
      - id: label_progress
        type: io.kestra.plugin.core.execution.Labels
        description: Label the execution with its first batch and its progress.
        labels: {batch: "{{ outputs.step.vars.labels.batch ?? 'none' }}", progress: "{{ outputs.step.vars.labels.progress ?? 'none' }}"}
      - id: submit
        type: io.kestra.plugin.core.flow.Subflow
        description: Submit the next part, or adopt the batch that it has.
        runIf: "{{ outputs.step.vars.submit is defined }}"
        namespace: "{{ flow.namespace }}"
        flowId: batch-submit
        transmitFailed: false
        inputs:
          requests: "{{ outputs.step.outputFiles[outputs.step.vars.submit.file] ?? outputs.step.vars.submit.uri }}"
          account: "{{ outputs.survey.vars.account }}"
          part: "{{ outputs.step.vars.submit.part }}"
          notify: false
      - id: lanes
        type: io.kestra.plugin.core.flow.Parallel
        description: When several big batches have ended, read them on several workers.
        runIf: "{{ outputs.step.vars.lane_1 is defined }}"
        tasks:
          - id: lane_1
            type: io.kestra.plugin.core.flow.Subflow
            description: Read one batch.
            runIf: "{{ outputs.step.vars.lane_1 is defined }}"
            namespace: "{{ flow.namespace }}"
            flowId: batch-verify
            transmitFailed: false
            inputs:
              batch_id: "{{ outputs.step.vars.lane_1.batch_id }}"
              started_at: "{{ outputs.step.vars.lane_1.started_at ?? null }}"
              account: "{{ outputs.survey.vars.account }}"
              max_unusable_pct: "{{ outputs.step.vars.tolerance }}"
              answer_schema: "{{ outputs.step.vars.answer_schema }}"
              checks: "{{ outputs.step.vars.checks }}"
              notify: false
          - id: lane_2
            type: io.kestra.plugin.core.flow.Subflow
            description: Read one batch.
            runIf: "{{ outputs.step.vars.lane_2 is defined }}"
            namespace: "{{ flow.namespace }}"
            flowId: batch-verify
            transmitFailed: false
            inputs:
              batch_id: "{{ outputs.step.vars.lane_2.batch_id }}"
              started_at: "{{ outputs.step.vars.lane_2.started_at ?? null }}"
              account: "{{ outputs.survey.vars.account }}"
              max_unusable_pct: "{{ outputs.step.vars.tolerance }}"
              answer_schema: "{{ outputs.step.vars.answer_schema }}"
              checks: "{{ outputs.step.vars.checks }}"
              notify: false
          - id: lane_3
            type: io.kestra.plugin.core.flow.Subflow
            description: Read one batch.
            runIf: "{{ outputs.step.vars.lane_3 is defined }}"
            namespace: "{{ flow.namespace }}"
            flowId: batch-verify
            transmitFailed: false
            inputs:
              batch_id: "{{ outputs.step.vars.lane_3.batch_id }}"
              started_at: "{{ outputs.step.vars.lane_3.started_at ?? null }}"
              account: "{{ outputs.survey.vars.account }}"
              max_unusable_pct: "{{ outputs.step.vars.tolerance }}"
              answer_schema: "{{ outputs.step.vars.answer_schema }}"
              checks: "{{ outputs.step.vars.checks }}"
              notify: false
          - id: lane_4
            type: io.kestra.plugin.core.flow.Subflow
            description: Read one batch.
            runIf: "{{ outputs.step.vars.lane_4 is defined }}"
            namespace: "{{ flow.namespace }}"
            flowId: batch-verify
            transmitFailed: false
            inputs:
              batch_id: "{{ outputs.step.vars.lane_4.batch_id }}"
              started_at: "{{ outputs.step.vars.lane_4.started_at ?? null }}"
              account: "{{ outputs.survey.vars.account }}"
              max_unusable_pct: "{{ outputs.step.vars.tolerance }}"
              answer_schema: "{{ outputs.step.vars.answer_schema }}"
              checks: "{{ outputs.step.vars.checks }}"
              notify: false
      - id: save_state
        type: io.kestra.plugin.core.kv.Set
        description: Keep the state for the next turn, with this turn's files and the outputs of its subflows.
        runIf: "{{ outputs.step.vars.ending is not defined }}"
        key: "{{ render(vars.stored.state) }}"
        kvType: JSON
        ttl: P9D
        value: >-
          {{ fromJson(read(outputs.step.outputFiles['state.json'])) | merge({'written': outputs.step.outputFiles,
          'submitted': outputs.submit.outputs ?? {}, 'lanes': [outputs.lane_1.outputs ?? {}, outputs.lane_2.outputs ?? {},
          outputs.lane_3.outputs ?? {}, outputs.lane_4.outputs ?? {}]}) | toJson }}
      - id: nap
        type: io.kestra.plugin.core.flow.Subflow
        description: Pause until the next poll is due, or until the poller sees that the batch has ended.
        runIf: "{{ outputs.step.vars.nap is defined }}"
        namespace: "{{ flow.namespace }}"
        flowId: batch-nap
        inputs: {length: "{{ outputs.step.vars.nap.length }}"}
        labels: {waits_for: "{{ outputs.step.vars.nap.batch }}", waits_in: "{{ outputs.step.vars.nap.account }}"}

  - id: label_verdict
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution, so that the list of executions can be filtered by verdict.
    runIf: "{{ outputs.step.vars.ending is defined }}"  # Not so if the nap was killed.
    labels: {verdict: "{{ outputs.step.vars.ending.verdict }}"}

  - id: acknowledge
    type: io.kestra.plugin.core.flow.Subflow
    description: Stop the sentinel's alerts on a batch whose requests were all redone.
    runIf: "{{ (outputs.step.vars.ending.redone ?? '') is not empty }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-acknowledge
    transmitFailed: false
    inputs: {batch_ids: "{{ outputs.step.vars.ending.redone }}", allow_unknown: true, reason: "Redone and verified in execution {{ execution.id }}."}

  - id: notify
    type: io.kestra.plugin.core.flow.Subflow
    description: Post FAILED. Page for any other verdict but VERIFIED, and to ask a person. VERIFIED resolves earlier pages.
    runIf: "{{ outputs.step.vars.ending.notification is defined }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-notify
    inheritLabels: true
    transmitFailed: false
    inputs: {notification: "{{ outputs.step.vars.ending.notification }}"}

  - id: try_table
    type: io.kestra.plugin.core.flow.Sequential
    description: Keep the retry of `table` apart. Kestra may otherwise run it twice, and skip this flow's last task.
    tasks:
      - id: table
        type: io.kestra.plugin.scripts.python.Script
        description: Write one row for each request, if a table is wanted and there are results.
        runIf: "{{ (inputs.table_format ?? ((inputs.rows ?? '') is empty ? 'none' : 'parquet')) != 'none' and outputs.step.outputFiles['out/summary.json'] is defined }}"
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
          results/summary.json: "{{ outputs.step.outputFiles['out/summary.json'] }}"
          results/usable.jsonl: "{{ outputs.step.outputFiles['out/usable.jsonl'] }}"
          results/rejected.jsonl: "{{ outputs.step.outputFiles['out/rejected.jsonl'] }}"
        outputFiles: ["table.*"]

  - id: log_evidence
    type: io.kestra.plugin.core.log.Log
    description: Show the person why. An `onPause` task would run on 1.3 even when nobody is asked.
    runIf: "{{ outputs.step.vars.ending.ask ?? false }}"
    level: WARN
    message: "{{ outputs.step.vars.ending.brief }} Resume the execution to decide."

  - id: ask
    type: io.kestra.plugin.core.flow.Pause
    description: Wait for a person to stop, or to go on anyway.
    runIf: "{{ outputs.step.vars.ending.ask ?? false }}"
    pauseDuration: PT24H
    onResume:
      - {id: job, type: STRING, defaults: "The job is {{ labels.verdict }}. {{ outputs.step.vars.ending.message ?? '' }}", displayName: Job, description: This is also the last line of the execution's log.}
      - {id: decision, type: SELECT, values: [Stop, Go on anyway], defaults: Stop, displayName: Decision, description: Going on lets the calling flow use the results. The verdict stays.}
      - {id: reason, type: STRING, required: false, displayName: Reason, description: Kept with the execution. Going on needs one.}

  - id: resolve
    type: io.kestra.plugin.core.flow.Subflow
    description: Resolve the incident that asked, now that a person has answered.
    runIf: "{{ outputs.ask.onResume is defined and outputs.step.vars.ending.answered is defined }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-notify
    inheritLabels: true
    transmitFailed: false
    inputs: {notification: "{{ outputs.step.vars.ending.answered }}"}

  - id: go_on_unverified
    type: io.kestra.plugin.core.execution.Fail
    description: A person chose to go on. End as WARNING, which lets the caller continue.
    runIf: "{{ render(vars.going_on) }}"
    allowFailure: true
    errorMessage: "The verdict is {{ labels.verdict }}, and a person chose to go on."

  - id: stop_unverified
    type: io.kestra.plugin.core.execution.Fail
    description: End as FAILED, which stops the caller and keeps the outputs.
    runIf: "{{ (outputs.step.vars.ending.verdict ?? '') != 'VERIFIED' and render(vars.going_on) != 'true' }}"
    errorMessage: The job is not verified.

errors:
  - id: broken
    type: io.kestra.plugin.core.flow.If
    description: Report a failure of the flow itself. A verdict has had its message.
    condition: "{{ (tasks.stop_unverified.state ?? '') != 'FAILED' }}"
    then:
      - id: label_broken
        type: io.kestra.plugin.core.execution.Labels
        description: Label the execution.
        labels: {verdict: "{{ outputs.step.vars.ending.verdict ?? 'UNVERIFIABLE' }}"}
      - id: count_broken
        type: io.kestra.plugin.core.metric.Publish
        description: Count it, unless its outcome was counted.
        runIf: "{{ outputs.step.vars.ending.verdict is not defined }}"
        metrics: [{type: counter, name: job.unverifiable, value: 1}]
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
        inputs: {failure: "{{ outputs.failure.value ?? '{}' }}", consequence: "Its requests are not verified (batch: {{ labels.batch ?? 'none' }})."}

finally:
  - id: log_ending
    type: io.kestra.plugin.core.log.Log
    description: End the log with the outcome and what to do. The banner of a failed execution shows it too.
    level: "{{ tasks.broken is defined ? 'ERROR' : (render(vars.going_on) == 'true' ? 'WARN' : 'INFO') }}"
    message: "{{ render(vars.brief, recursive=false) }}"

afterExecution:
  - id: forget_state
    type: io.kestra.plugin.core.kv.Delete
    description: Remove the state of the loop, also after a kill. The manifest stays.
    key: "{{ render(vars.stored.state) }}"

# docs/flows.md describes these. Kestra's UI opens the one with the shortest id, which is `brief`.
outputs:
  - {id: brief, type: STRING, value: "{{ render(vars.brief, recursive=false) }}"}
  - {id: verdict, type: STRING, value: "{{ outputs.step.vars.ending.verdict ?? 'UNVERIFIABLE' }}"}
  - {id: reason, type: STRING, value: "{{ outputs.step.vars.ending.reason ?? 'flow_failed' }}"}
  - {id: message, type: STRING, value: "{{ outputs.step.vars.ending.message ?? outputs.page_broken_flow.outputs.message ?? 'The execution was stopped before it had an outcome. Execute the flow again with the same inputs to go on.' }}"}
  - {id: counts, type: JSON, value: "{{ (outputs.step.vars.ending.counts ?? {}) | toJson }}"}
  - {id: estimated_cost, type: JSON, value: "{{ outputs.step.vars.ending.cost ?? '{}' }}"}
  - {id: decision, type: JSON, value: "{{ outputs.ask.onResume is defined ? {'go_on': render(vars.going_on) == 'true', 'reason': outputs.ask.onResume.reason ?? '', 'resumed': outputs.ask.resumed ?? {} } | toJson : '{}' }}"}
  - {id: dedup_key, type: STRING, required: false, value: "{{ outputs.step.vars.ending.dedup_key ?? null }}"}
  - {id: batches, type: JSON, value: "{{ outputs.step.vars.ending.batches ?? '[]' }}"}
  - {id: batch_id, type: STRING, required: false, value: "{{ outputs.step.vars.ending.batch_id ?? null }}"}
  - {id: retry_batch_id, type: STRING, required: false, value: "{{ outputs.step.vars.ending.retry_batch_id ?? null }}"}
  - {id: report, type: FILE, required: false, value: "{{ outputs.step.outputFiles['report.md'] ?? null }}"}
  - {id: receipt, type: FILE, required: false, value: "{{ outputs.step.outputFiles['out/receipt.json'] ?? null }}"}
  - {id: retry_receipt, type: FILE, required: false, value: "{{ outputs.step.outputFiles['out/retry-receipt.json'] ?? null }}"}
  - {id: summary, type: FILE, required: false, value: "{{ outputs.step.outputFiles['out/summary.json'] ?? null }}"}
  - {id: usable, type: FILE, required: false, value: "{{ outputs.step.outputFiles['out/usable.jsonl'] ?? null }}"}
  - {id: rejected, type: FILE, required: false, value: "{{ outputs.step.outputFiles['out/rejected.jsonl'] ?? null }}"}
  - {id: retry, type: FILE, required: false, value: "{{ outputs.step.outputFiles['out/retry.jsonl'] ?? null }}"}
  - {id: table, type: FILE, required: false, value: "{{ outputs.table.outputFiles[outputs.table.vars.file] ?? null }}"}
