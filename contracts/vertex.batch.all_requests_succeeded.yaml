format: 1
id: vertex.batch.all_requests_succeeded
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  No row failed, according to the job's completionStats. An answer may still be truncated or refused.

extends: [vertex.batch.results_ready, succeeded]

conditions:
  - id: batch_not_partial
    meaning: Vertex AI does not say that some results may be missing.
    path: $observed.batch.status
    operator: ne
    expected: PARTIALLY_SUCCEEDED
    evidence: batch
