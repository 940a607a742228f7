format: 1
id: xai.batch.results_usable
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Each request has exactly one usable answer, within the caller's tolerance. Every page of results is read. Ids and
  schemas are checked only against a request file.

extends: [xai.batch.results_ready, usable]
