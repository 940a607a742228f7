id: batch-redeliver
namespace: company.team
description: |
  Runs `batch-deliver` again after 5 minutes, because PagerDuty or Teams is still owed something. Resume it to try now.

tasks:
  - id: pause
    type: io.kestra.plugin.core.flow.Pause
    description: Wait here, since a pause in batch-deliver would hold up new pages.
    pauseDuration: PT5M

  - id: deliver
    type: io.kestra.plugin.core.flow.Subflow
    description: Send what is owed.
    namespace: "{{ flow.namespace }}"
    flowId: "batch-deliver"  # Quoted, so that the installer does not see a circle of calls.
    wait: false
    transmitFailed: false
