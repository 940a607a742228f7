format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch_id: "4071"
  readback:
    name: projects/123456789012/locations/us-central1/batchPredictionJobs/4071
    model: publishers/google/models/gemini-2.5-flash
    state: JOB_STATE_SUCCEEDED
    createTime: 2026-03-01T12:00:04.120456Z
    startTime: 2026-03-01T12:05:00Z
    endTime: 2026-03-01T13:00:00Z
    outputInfo: {gcsOutputDirectory: "gs://acme/out/prediction-model-2026-03-01T12:00:03Z"}
    completionStats: {successfulCount: "40"}

cases:
  - name: results in BigQuery
    readback: {outputInfo: {gcsOutputDirectory: null, bigqueryOutputDataset: "bq://acme.batches"}}
    expect: {verdict: VERIFIED}
  - name: paused, so it can resume
    readback: {state: JOB_STATE_PAUSED}
    expect: {verdict: PENDING, reason: still_running}
  - name: cancelled by a person
    readback: {state: JOB_STATE_CANCELLED, error: {code: 1}}
    expect: {verdict: CONTRADICTED, reason: cancelled}
  - name: cancelled after a day of running, so by the time limit
    now: 2026-03-02T14:00:00Z
    readback: {state: JOB_STATE_CANCELLED, endTime: 2026-03-02T12:06:00Z}
    expect: {verdict: FAILED, reason: terminal_failure}
  - name: an unspecified state
    readback: {state: JOB_STATE_UNSPECIFIED}
    expect: {verdict: PENDING, reason: unknown_status}
