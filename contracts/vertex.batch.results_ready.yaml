format: 1
id: vertex.batch.results_ready
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Vertex AI says that the job succeeded, at least in part, and where it wrote. Any number of its rows may have failed.

extends: stopped
provider: vertex
subject: {type: vertex.batch}
action: {operation: "POST /v1/projects/{project}/locations/{location}/batchPredictionJobs"}
timing:
  timeout_ms: 352800000  # 98 hours, for a job that queues for 72 and runs for 24
