id: load-when-verified
namespace: company.data
description: |
  A flow of your own, in any namespace, that loads a batch's answers only once they are proved.

  Put your submission first, and hand its batch id to `verify`. Unless the verdict is VERIFIED, `verify` fails and
  `load` never runs.

inputs:
  - id: batch_id
    type: STRING
    displayName: Batch id
    description: The batch to load. In a real flow this is an output of the task that submits it.

tasks:
  - id: verify
    type: io.kestra.plugin.core.flow.Subflow
    description: Wait for the batch without holding a worker, and prove it. One unusable answer in 200 is tolerated.
    namespace: company.team
    flowId: batch-verify
    inputs:
      batch_id: "{{ inputs.batch_id }}"
      max_unusable_pct: 0.5
      # If this flow submits the batch, add this line, so that an older batch cannot pass for it:
      # started_at: "{{ execution.startDate }}"

  - id: load
    type: io.kestra.plugin.core.log.Log
    description: Your load goes here. `usable` is a file of the provider's lines, one for each usable answer.
    message: >-
      Loading {{ outputs.verify.outputs.counts.usable }} answers, {{ fileSize(outputs.verify.outputs.usable) }} bytes,
      from {{ outputs.verify.outputs.usable }}
