id: batch-notify
namespace: company.team
description: |
  Delivers one message for the other flows: a page through `batch-escalate` and anything else to Slack, and at the same
  time to PagerDuty and Teams through `batch-deliver`. It fails if the message did not get through to all of them.

inputs:
  - id: notification
    type: JSON
    displayName: Notification
    description: Written by the calling flow. To try a page by hand, execute `batch-escalate`.

tasks:
  - id: destinations
    type: io.kestra.plugin.core.debug.Return
    description: Find out whether the settings name PagerDuty or Teams.
    runIf: "{{ inputs.notification.notice.message is defined }}"
    format: "{{ yaml(read('batch-sentinel.yaml')) | jq('any(., .pipelines[]? | objects; .pagerduty or .teams)') | first }}"
    allowFailure: true
    allowWarning: true

  - id: wanted
    type: io.kestra.plugin.core.debug.Return
    description: A message needs a destination, now or before the settings broke. A success needs an incident that it ends.
    runIf: "{{ inputs.notification.notice is defined }}"
    format: >-
      {{ (outputs.destinations.value ?? '') == 'true' or ({'notice': inputs.notification.notice,
      'outbox': kv('batch-sentinel.outbox', namespace=flow.namespace, errorOnMissing=false)}
      | jq('(.notice.events // []) as $events | if .notice.message then any(.outbox.fallback[]?; .) else any(.outbox.missed[]?; .)
      or ($events - [.outbox.queues[]?.incidents[]?.holds[].until[]] != $events) end') | first) }}
    allowFailure: true
    allowWarning: true

  - id: send
    type: io.kestra.plugin.core.flow.Parallel
    description: No destination waits for another.
    tasks:
      - id: deliver
        type: io.kestra.plugin.core.flow.Subflow
        description: Send it to PagerDuty and Teams.
        runIf: "{{ inputs.notification.notice is defined and (outputs.wanted.value ?? 'true') == 'true' }}"
        namespace: "{{ flow.namespace }}"
        flowId: batch-deliver
        inheritLabels: true
        transmitFailed: false
        inputs: {notice: "{{ inputs.notification.notice | toJson }}"}
      - id: route
        type: io.kestra.plugin.core.flow.Switch
        description: Page, or only post. A notification with neither has nothing for Slack.
        value: "{{ inputs.notification.page ?? 'neither' }}"
        allowFailure: true
        cases:
          "true":
            - id: page
              type: io.kestra.plugin.core.flow.Subflow
              description: Page a person.
              namespace: "{{ flow.namespace }}"
              flowId: batch-escalate
              inheritLabels: true
              inputs:
                severity: "{{ inputs.notification.severity }}"
                dedup_key: "{{ inputs.notification.dedup_key }}"
                message: "{{ inputs.notification.text }}"
                slack_payload: "{{ inputs.notification.slack ?? '' }}"
          "false":
            - id: slack_secret
              type: io.kestra.plugin.core.debug.Return
              description: Find the name of the Slack secret. If the settings have broken since, SLACK_WEBHOOK is tried.
              format: "{% set name = yaml(read('batch-sentinel.yaml')).slack.secret %}{{ name == name | upper ? name : 'SLACK_WEBHOOK' }}"
              allowFailure: true
              allowWarning: true
            - id: try_post
              type: io.kestra.plugin.core.flow.Sequential
              description: Keep the retry of `post` apart. Kestra may otherwise run it twice, and skip this flow's last task.
              tasks:
                - id: post
                  type: io.kestra.plugin.slack.notifications.SlackIncomingWebhook
                  description: Post to Slack.
                  url: "{{ secret(outputs.slack_secret.value ?? 'SLACK_WEBHOOK') }}"
                  payload: "{{ inputs.notification.slack }}"
                  retry: {type: constant, interval: PT10S, maxAttempts: 3}
                  timeout: PT1M
        defaults:
          - id: log_notice
            type: io.kestra.plugin.core.log.Log
            description: Say why Slack gets nothing.
            message: This notification is only for PagerDuty and Teams.

  - id: stop_unposted
    type: io.kestra.plugin.core.execution.Fail
    description: End as FAILED, with what to check.
    runIf: "{{ [tasks.page.state ?? '', tasks.post.state ?? ''] contains 'FAILED' }}"
    errorMessage: The message was not delivered. Check Slack's secret in batch-sentinel.yaml and in Kestra, with `batch-sentinel deploy --check`.

  - id: stop_undelivered
    type: io.kestra.plugin.core.execution.Fail
    description: End as FAILED, with what is owed.
    runIf: "{{ outputs.deliver.state is defined and not (outputs.deliver.outputs.delivered ?? false) }}"
    errorMessage: "{{ outputs.deliver.outputs.brief ?? 'See the subflow of the task `deliver`.' }}"
