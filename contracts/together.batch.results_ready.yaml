format: 1
id: together.batch.results_ready
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Together's job has the status COMPLETED, and names a result file. Any number of its requests may have failed.

extends: stopped
provider: together
subject: {type: together.batch}
action: {operation: POST /v1/batches}
timing:
  timeout_ms: 266400000  # 74 hours, since a large job can run for 72
