id: batch-broken
namespace: company.team
description: |
  Pages BROKEN for a flow that failed without an outcome. It finds the cause among that flow's errors, and gives it back
  as one sentence.

inputs:
  - id: failure
    type: JSON
    displayName: Failure
    description: The calling flow's `errorLogs()` as `errors`, and its `tasks`.
  - id: consequence
    type: STRING
    displayName: Consequence
    description: What the failure leaves unknown or undone.

tasks:
  - id: cause
    type: io.kestra.plugin.core.debug.Return
    description: Take the first error of a failed task that says more than an exit code, without Java's wrapping.
    format: >-
      {{ inputs.failure | jq('.tasks as $tasks | [.errors[]? | select(($tasks[.taskId // ""].state // "FAILED") == "FAILED")
      | .message | strings | split(" ({")[0] | gsub("[[:space:]]+"; " ")
      | sub("^([0-9][0-9:.TZ-]+ - |[a-z]+[.]|[A-Z][A-Za-z]+Exception: )+"; "") | sub("[. ]*$"; "")
      | sub("Cannot find secret for key .(?<name>[A-Z0-9_]+).*"; "SECRET_" + .name + " is not set in Kestra")]
      | (map(select(test("^(Command|Task) fail") | not)) + .)[0] // "See its log" | .[:600] | sub("(?<end>[^?!])$"; .end + ".") | gsub("[]][(]"; "] (")') | first }}
    allowFailure: true
    allowWarning: true

  - id: message
    type: io.kestra.plugin.core.debug.Return
    description: Say what broke, and what follows from it.
    format: "The flow {{ trigger.flowId ?? flow.id }} is broken: {{ outputs.cause.value ?? 'See its log.' }} {{ inputs.consequence }}"

  - id: page
    type: io.kestra.plugin.core.flow.Subflow
    description: Page, with a link to the broken execution, or its id if Kestra does not know its own address.
    namespace: "{{ flow.namespace }}"
    flowId: batch-notify
    inheritLabels: true
    inputs:
      # The notice is that of notify/notice.py. The incident of a verification lasts until its batch is dealt with.
      notification: >-
        {% set broken = trigger.flowId ?? flow.id %}{% set id = trigger.executionId ?? execution.id %}
        {%- set key = 'batch-sentinel/broken/' ~ broken %}{% set link = (kestra.url ?? '') == '' ? ''
        : (kestra.url | replace({'/+$': ''}, regexp=true)) ~ '/ui/main/executions/' ~ flow.namespace ~ '/' ~ broken ~ '/' ~ id %}
        {%- set title = outputs.message.value ~ (link == '' ? ' Execution: ' ~ id : '') -%}
        {{ {'page': true, 'severity': 'BROKEN', 'dedup_key': key, 'text': (title ~ ' ' ~ link) | trim, 'notice': {
        'page': true, 'batch_ids': (broken == 'batch-verify' and labels.batch is defined) ? [labels.batch] : [],
        'message': {'severity': 'BROKEN', 'title': title, 'items': [], 'dedup_key': key, 'link': link} } } | toJson }}

outputs:
  - {id: message, type: STRING, value: "{{ outputs.message.value ?? 'The flow is broken. See its log.' }}"}
