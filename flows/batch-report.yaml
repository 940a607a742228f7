id: batch-report
namespace: company.team
description: |
  Reports the volume, failures, turnaround and cost of recent batches, by pipeline, model and day. It stores the report
  as the outputs `html_page` and `csv_file`, and posts a short digest. It only reads, and pages nobody.

  A batch's cost is known once `batch-verify` or `batch-run` has read its results, and is kept for 62 days.

inputs:
  - id: since
    type: STRING
    defaults: 7d
    displayName: Period
    description: Report the batches that were created this recently, such as 24h, 7d or 30d.
  - id: month
    type: STRING
    required: false
    displayName: Month
    description: Report a calendar month in UTC instead of the period. Write last, this, or a month such as 2026-03.
  - id: account
    type: STRING
    required: false
    displayName: Account
    description: One account's name in batch-sentinel.yaml. Leave it empty for all of them.
  - id: notify
    type: SELECT  # Kestra's form would send a BOOL that is on by default as false.
    values: ["true", "false"]
    allowCustomValue: true
    defaults: "true"
    displayName: Post a digest
    description: With false, the report is only stored.

variables:
  code: batch-sentinel/unexported
  dependencies: [httpx==0.29.0, jq==1.13.0, jsonschema-rs==0.68.0, msgspec==0.23.0, PyYAML==6.0.5, tenacity==9.2.1]
  secrets: keys
  account: "{{ inputs.account ?? '' }}"
  brief: "{{ outputs.write.vars.brief ?? 'There is no report. See the errors in the log.' }}"

triggers:
  - id: weekly
    type: io.kestra.plugin.core.trigger.Schedule
    description: Off until `report_schedule` is set in batch-sentinel.yaml and the flows are installed again.
    recoverMissedSchedules: LAST
    cron: "0 8 * * 1"
    disabled: true

tasks:
  - id: settings
    type: io.kestra.plugin.core.debug.Return
    description: Read the accounts, the pipelines and the prices.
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

  - id: records
    type: io.kestra.plugin.core.kv.GetKeys
    description: Find the costs that were recorded when results were read.
    prefix: batch-sentinel.cost.

  - id: write
    type: io.kestra.plugin.scripts.python.Script
    description: List each account's batches, add what was recorded, and write the page and the CSV.
    timeout: PT30M
    taskRunner: {type: io.kestra.plugin.core.runner.Process}
    pythonVersion: "3.12"
    dependencies: "{{ vars.dependencies }}"
    namespaceFiles: {enabled: true, include: ["{{ vars.code }}/**", "batch-sentinel-contracts/*"]}
    script: import runpy, sys; sys.argv[1:] = ["reports.write"]; runpy.run_path("{{ vars.code }}", run_name="__main__")
    env: {BATCH_SENTINEL_SECRETS: "{{ render(read(vars.code ~ '/secrets.pebble')) }}"}
    inputFiles:
      job: "{{ render(read(vars.code ~ '/job.pebble')) }}"
      history: >-
        {% for key in outputs.records['keys'] ?? [] %}{% set value = kv(key, namespace=flow.namespace, errorOnMissing=false) %}{{
        (value ?? []) | toJson | base64encode }} {% endfor %}
    outputFiles: [report.html, report.csv]

  - id: label
    type: io.kestra.plugin.core.execution.Labels
    description: Label the execution, so that a partial report stands out.
    labels: {report: "{{ outputs.write.vars.status }}"}

  - id: refuse
    type: io.kestra.plugin.core.execution.Fail
    description: An input is wrong. The last line of the log has the cause.
    runIf: "{{ outputs.write.vars.status == 'REFUSED' }}"
    errorMessage: An input is wrong.

  - id: notify
    type: io.kestra.plugin.core.flow.Subflow
    description: Post the digest. If that fails, so does this flow, and the report is still among its outputs.
    runIf: "{{ outputs.write.vars.notification is defined }}"
    namespace: "{{ flow.namespace }}"
    flowId: batch-notify
    inheritLabels: true
    inputs: {notification: "{{ outputs.write.vars.notification }}"}

finally:
  - id: log_ending
    type: io.kestra.plugin.core.log.Log
    description: End the log with the outcome. The banner of a failed execution shows it too.
    level: "{{ outputs.write.vars.level ?? 'ERROR' }}"
    message: "{{ render(vars.brief, recursive=false) }}"

# docs/flows.md describes these. Kestra's UI opens the one with the shortest id, which is `brief`.
outputs:
  - {id: brief, type: STRING, value: "{{ render(vars.brief, recursive=false) }}"}
  - {id: status, type: STRING, value: "{{ outputs.write.vars.status ?? 'FAILED' }}"}
  - {id: totals, type: JSON, value: "{{ outputs.write.vars.totals ?? '{}' }}"}
  - {id: html_page, type: FILE, required: false, value: "{{ outputs.write.outputFiles['report.html'] ?? null }}"}
  - {id: csv_file, type: FILE, required: false, value: "{{ outputs.write.outputFiles['report.csv'] ?? null }}"}
