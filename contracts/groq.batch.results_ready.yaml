format: 1
id: groq.batch.results_ready
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Groq completed the batch, and names a result file. Any number of its requests may have failed.

extends: stopped
provider: groq
subject: {type: groq.batch}
action: {operation: POST /openai/v1/batches}
timing:
  timeout_ms: 612000000  # 170 hours, for a window of up to 7 days
