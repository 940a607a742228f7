format: 1
id: vertex.batch.results_usable
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Each request has exactly one usable answer, within your tolerance. The results are read from Cloud Storage,
  and so is the input unless you give a request file.

extends: [vertex.batch.results_ready, usable, sized_by_results]

states:
  - id: results_in_bigquery
    path: $observed.batch | .ended and .results_elsewhere != null
    operator: eq
    expected: true
    verdict: UNVERIFIABLE
    reason: Its results are in BigQuery, which Batch Sentinel does not read.
