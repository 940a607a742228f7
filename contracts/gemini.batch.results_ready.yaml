format: 1
id: gemini.batch.results_ready
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Gemini says that the batch succeeded, and has its results in a file or inline. Any number of its requests may have
  failed.

extends: stopped
provider: gemini
subject: {type: gemini.batch}
action: {operation: "POST /v1beta/models/{model}:batchGenerateContent"}
timing:
  timeout_ms: 180000000  # 50 hours, for a batch that expires after 48
