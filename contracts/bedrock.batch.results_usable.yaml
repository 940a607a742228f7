format: 1
id: bedrock.batch.results_usable
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Each request has exactly one usable answer, within your tolerance. The results are read from S3,
  and so is the input unless you give a request file.

extends: [bedrock.batch.results_ready, usable, sized_by_results]
