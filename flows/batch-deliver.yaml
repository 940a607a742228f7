id: batch-deliver
namespace: company.team
description: |
  Sends PagerDuty and Teams what they are owed, and keeps what they could not take. The other flows call it, and it
  tries again every 5 minutes while anything is owed. To try at once, execute it with empty inputs.

concurrency:
  limit: 1  # All runs share one outbox.
  behavior: QUEUE

inputs:
  - id: notice
    type: JSON
    required: false
    displayName: Notice
    description: A message, or what is over now. Written by the calling flow.
  - id: update
    type: FILE
    required: false
    displayName: Update
    description: The alerts of a sentinel run. Written by the sentinel.

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  secrets: destinations
  stored: {outbox: batch-sentinel.outbox, acknowledgements: batch-sentinel.acknowledgements}
  job: '{"created_at": {{ execution.startDate | timestamp }} }'

tasks:
  - id: settings
    type: io.kestra.plugin.core.debug.Return
    description: Read the destinations and the names of their secrets.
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

  - id: deliver
    type: io.kestra.plugin.scripts.python.Script
    description: Add the inputs to the outbox, and send each destination what it is owed.
    timeout: PT15M
    taskRunner: {type: io.kestra.plugin.core.runner.Process}
    pythonVersion: "3.12"
    dependencies: "{{ vars.dependencies }}"
    namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
    script: import runpy, sys; sys.argv[1:] = ["delivery.deliver"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
    env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
    inputFiles: {job: "{{ render(read(vars.code ~ '/job.pebble')) }}", update.json: "{{ inputs.update ?? '' }}"}
    outputFiles: [outbox.json]

  - id: save
    type: io.kestra.plugin.core.kv.Set
    description: Save the open incidents, and what is still owed.
    key: "{{ vars.stored.outbox }}"
    kvType: JSON
    ttl: P45D
    value: "{{ read(outputs.deliver.outputFiles['outbox.json']) }}"

  - id: try_later
    type: io.kestra.plugin.core.flow.Subflow
    description: Have this flow run again in 5 minutes, unless an earlier run has arranged that.
    runIf: "{{ outputs.deliver.vars.try_later }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-redeliver
    wait: false
    transmitFailed: false

  - id: log_ending
    type: io.kestra.plugin.core.log.Log
    description: End the log with what is still owed, and why.
    level: "{{ outputs.deliver.vars.owed ? 'WARN' : 'INFO' }}"
    message: "{{ outputs.deliver.vars.brief }}"

# What breaks another flow, such as broken settings or a worker without Python, breaks `deliver` too.
errors:
  - id: without_python
    type: io.kestra.plugin.core.flow.If
    description: Send the notice to the main destinations with Kestra's own tasks.
    condition: "{{ (inputs.notice ?? {}) is not empty and outputs.deliver.vars.brief is not defined }}"
    then:
      - id: plan
        type: io.kestra.plugin.core.debug.Return
        description: Take the destinations of the last run that worked, or else the settings'. Page a cause once in 12 hours.
        format: >-
          {{ {'notice': inputs.notice, 'settings': yaml(outputs.settings.value ?? '{}'),
          'outbox': kv(vars.stored.outbox, namespace=flow.namespace, errorOnMissing=false)} | jq('. as $run
          | def to(kind): [$run.outbox.fallback?, $run.settings | objects | kind | objects
            | select(.secret | strings | test("^[A-Z][A-Z0-9_]*$"))][0];
          def inert: gsub("[{](?=[{%#])"; "{ ") | gsub("[]][(]"; "] (");
          (.notice.message // {}) as $message
          | [$message | .title, (.items[:1][]? | .heading, .text), .link | strings | inert | split("\n")[] | select(. != "")] as $lines
          | any(.outbox.missed[]?; .paged and .notice.message.dedup_key == $message.dedup_key and .at > now - 43200) as $paged
          | [(to(.pagerduty) | select(. and $run.notice.page and ($paged | not)) | {pagerduty: {secret,
            url: ((.url // "https://events.pagerduty.com" | rtrimstr("/") | rtrimstr("/v2/enqueue")) + "/v2/enqueue"),
            event: {event_action: "trigger", dedup_key: ($message.dedup_key | inert), payload: {summary: $lines[0][:250],
            source: "Batch Sentinel", severity: "error", custom_details: {message: ($lines | join("\n"))} } } } }),
          (to(.teams) | select(. and $lines != []) | {teams: {secret, post: {type: "message", attachments: [{
            contentType: "application/vnd.microsoft.card.adaptive", content: {type: "AdaptiveCard", version: "1.4",
            body: [$lines[] | {type: "RichTextBlock", inlines: [{type: "TextRun", text: .[:700]}]}]} }]} } })]
          | add // {}') | first | toJson }}
        allowFailure: true
      - id: try_page
        type: io.kestra.plugin.core.flow.Sequential
        description: Keep the retry of `page` apart. Kestra may otherwise run it twice, and skip this flow's last task.
        allowFailure: true
        tasks:
          - id: page
            type: io.kestra.plugin.core.http.Request
            description: Trigger the incident.
            runIf: "{{ fromJson(outputs.plan.value ?? '{}') contains 'pagerduty' }}"
            method: POST
            uri: "{{ fromJson(outputs.plan.value).pagerduty.url }}"
            contentType: application/json
            body: "{% set to = fromJson(outputs.plan.value).pagerduty %}{{ to.event | merge({'routing_key': secret(to.secret) | trim}) | toJson }}"
            options: {followRedirects: false}
            retry: {type: constant, interval: PT10S, maxAttempts: 3}
            timeout: PT20S
      - id: post
        type: io.kestra.plugin.slack.notifications.SlackIncomingWebhook
        description: Post the card to Teams. This task posts any JSON, and `http.Request` would output the secret URL.
        runIf: "{{ fromJson(outputs.plan.value ?? '{}') contains 'teams' }}"
        url: "{{ secret(fromJson(outputs.plan.value).teams.secret) | trim }}"
        payload: "{{ fromJson(outputs.plan.value).teams.post | toJson }}"
        timeout: PT20S
        allowFailure: true
      - id: keep_notice
        type: io.kestra.plugin.core.kv.Set
        description: Leave the notice for the next run that works. That run sends what did not get through, and can resolve it.
        key: "{{ vars.stored.outbox }}"
        kvType: JSON
        ttl: P45D
        value: >-
          {{ {'outbox': kv(vars.stored.outbox, namespace=flow.namespace, errorOnMissing=false),
          'missed': {'notice': inputs.notice, 'at': execution.startDate | timestamp,
          'paged': (tasks.page.state ?? '') == 'SUCCESS', 'posted': (tasks.post.state ?? '') == 'SUCCESS'} }
          | jq('.missed as $new | ((.outbox | objects) // {version: 1}) | .missed = ([.missed[]?, $new] | .[-200:])') | first | toJson }}

# docs/flows.md describes these. Kestra's UI opens the one with the shortest id, which is `brief`.
outputs:
  - {id: brief, type: STRING, value: "{{ outputs.deliver.vars.brief ?? 'The outbox could not be sent. See the errors in the log.' }}"}
  - {id: delivered, type: BOOL, value: "{{ not (outputs.deliver.vars.owed ?? true) }}"}
