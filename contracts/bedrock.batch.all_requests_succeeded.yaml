format: 1
id: bedrock.batch.all_requests_succeeded
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  No record failed, according to the job's counts or else its manifest. An answer may still be truncated or refused.

extends: [bedrock.batch.results_ready, succeeded]
