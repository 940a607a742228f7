format: 1
id: azure_openai.batch.results_ready
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Azure completed the batch, and names a result file or blob. Any number of its requests may have failed.

extends: stopped
provider: azure_openai
subject: {type: azure_openai.batch}
action: {operation: POST /openai/v1/batches}
timing:
  timeout_ms: 691200000  # 8 days, since Azure lets a job run on past its 24 hours
