id: verify-openai-batch
namespace: company.team
description: |
  Waits for an OpenAI batch, and verifies that it is the one you submitted and that its results may be used.

  This is `batch-verify` with a form field for each thing that you know of the submission. A field left empty is not
  checked. It ends SUCCESS only on VERIFIED, WARNING if a person chose to go on anyway, and otherwise FAILED.

inputs:
  - id: batch_id
    type: STRING
    displayName: Batch id
    description: The id that OpenAI returned, such as batch_abc123.
  - id: level
    type: SELECT
    values: [usable, succeeded, stopped, openai.batch.completed]
    defaults: usable
    displayName: What to verify
    description: >-
      `usable`: every line is read, and each request has one usable answer. `succeeded`: no request failed.
      `stopped`: the job reached its end, whatever came of it. `openai.batch.completed`: the same, confirmed by a webhook
      event; it needs `batch-webhook`, the input file, the endpoint and the start.
  - id: input_file_id
    type: STRING
    required: false
    displayName: Input file id
    description: The file that you submitted, such as file-abc123. A batch of another file is CONTRADICTED.
  - id: endpoint
    type: STRING
    required: false
    displayName: Endpoint
    description: Such as /v1/chat/completions. A batch for another endpoint is CONTRADICTED.
  - id: request_count
    type: INT
    required: false
    min: 0
    displayName: Number of requests
    description: How many requests you submitted. For the levels `usable` and `succeeded`.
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
  - id: requests
    type: FILE
    required: false
    displayName: Request file
    description: The JSONL that was submitted. OpenAI keeps a copy; Anthropic needs it for ids, schemas and `retry`.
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
  - id: ask_person
    type: BOOL
    defaults: false
    displayName: Ask a person if not verified
    description: Page, then pause the subflow `verify` for up to a day. Resume that one to stop or go on anyway. No answer means stop.

tasks:
  - id: label_batch
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution with its batch, so that it can be found while it waits.
    labels: {batch: "{{ inputs.batch_id | trim | replace({'[^A-Za-z0-9_.:/=+-]|^$': '_'}, regexp=true) | abbreviate(512) }}"}

  - id: log_waiting
    type: io.kestra.plugin.core.log.Log
    description: Say what the execution waits for.
    message: >-
      Verifying {{ labels.batch }}. The subflow of the task `verify` logs each poll.{{
      inputs.ask_person ? ' If the batch is not verified, that subflow pauses. Open it, and resume it to answer.' : '' }}

  - id: verify
    type: io.kestra.plugin.core.flow.Subflow
    description: Wait for the verdict. batch-verify sends the one message, and this flow ends as it does.
    namespace: "{{ flow.namespace }}"
    flowId: batch-verify
    inheritLabels: true
    inputs:
      batch_id: "{{ inputs.batch_id }}"
      account: "{{ inputs.account ?? null }}"
      started_at: "{{ inputs.started_at ?? null }}"
      contract: "{{ inputs.level }}"
      intent: >-
        {{ {'input_file_id': inputs.input_file_id ?? null, 'endpoint': inputs.endpoint ?? null,
        'request_count': inputs.request_count ?? null} | toJson }}
      requests: "{{ inputs.requests ?? null }}"
      max_unusable_pct: "{{ inputs.max_unusable_pct ?? null }}"
      accept: "{{ inputs.accept ?? null }}"
      answer_schema: "{{ inputs.answer_schema ?? null }}"
      checks: "{{ (inputs.checks ?? []) | toJson }}"
      pipeline: "{{ inputs.pipeline ?? null }}"
      timeout: "{{ inputs.timeout ?? null }}"
      keep_files: "{{ inputs.keep_files }}"
      ask_person: "{{ inputs.ask_person }}"

finally:
  - id: label_verdict
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution with its verdict.
    labels: {verdict: "{{ outputs.verify.outputs.verdict ?? 'UNVERIFIABLE' }}"}

  - id: log_verdict
    type: io.kestra.plugin.core.log.Log
    description: End the log with the verdict, which the banner of a failed execution then shows.
    level: "{{ tasks.verify.state == 'SUCCESS' ? 'INFO' : (tasks.verify.state == 'WARNING' ? 'WARN' : 'ERROR') }}"
    message: "{{ outputs.verify.outputs.brief ?? 'There is no verdict. See the subflow of the task `verify`.' }}"

# docs/flows.md describes these. Kestra's UI opens the one with the shortest id, which is `brief`.
outputs:
  - {id: brief, type: STRING, value: "{{ outputs.verify.outputs.brief ?? 'There is no verdict. See the subflow of the task `verify`.' }}"}
  - {id: verdict, type: STRING, value: "{{ outputs.verify.outputs.verdict ?? 'UNVERIFIABLE' }}"}
  - {id: reason, type: STRING, value: "{{ outputs.verify.outputs.reason ?? 'flow_failed' }}"}
  - {id: message, type: STRING, value: "{{ outputs.verify.outputs.message ?? 'The flow has no outcome. See its log.' }}"}
  - {id: counts, type: JSON, value: "{{ (outputs.verify.outputs.counts ?? {}) | toJson }}"}
  - {id: estimated_cost, type: JSON, value: "{{ (outputs.verify.outputs.estimated_cost ?? {}) | toJson }}"}
  - {id: decision, type: JSON, value: "{{ (outputs.verify.outputs.decision ?? {}) | toJson }}"}
  - {id: report, type: FILE, required: false, value: "{{ outputs.verify.outputs.report ?? null }}"}
  - {id: receipt, type: FILE, required: false, value: "{{ outputs.verify.outputs.receipt ?? null }}"}
  - {id: usable, type: FILE, required: false, value: "{{ outputs.verify.outputs.usable ?? null }}"}
  - {id: rejected, type: FILE, required: false, value: "{{ outputs.verify.outputs.rejected ?? null }}"}
  - {id: retry, type: FILE, required: false, value: "{{ outputs.verify.outputs.retry ?? null }}"}
