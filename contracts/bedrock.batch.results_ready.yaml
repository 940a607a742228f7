format: 1
id: bedrock.batch.results_ready
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Bedrock's job has the status Completed, and names its folder in S3. Any number of its records may have failed.

extends: stopped
provider: bedrock
subject: {type: bedrock.batch}
action: {operation: "POST /model-invocation-job"}
timing:
  timeout_ms: 612000000  # 170 hours, for a job whose own timeout is at most 168
