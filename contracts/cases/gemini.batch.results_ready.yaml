format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch_id: k3x9
  readback:
    name: batches/k3x9
    metadata:
      state: BATCH_STATE_SUCCEEDED
      createTime: 2026-03-01T12:00:04.120456789Z
      endTime: 2026-03-01T13:00:00Z
      output: {responsesFile: files/batch-k3x9}
      batchStats: {requestCount: "40", successfulRequestCount: "40"}

cases:
  - name: the state as the SDK spells it
    readback: {metadata: {state: JOB_STATE_SUCCEEDED}}
    expect: {verdict: VERIFIED}
  - name: pending for 47 hours
    now: 2026-03-03T11:00:00Z
    readback: {metadata: {state: BATCH_STATE_PENDING}}
    expect: {verdict: PENDING, reason: still_running}
  - name: cancelled, although it carries an error
    readback: {error: {code: 13}, metadata: {state: BATCH_STATE_CANCELLED}}
    expect: {verdict: CONTRADICTED, reason: cancelled}
  - name: an unspecified state
    readback: {metadata: {state: BATCH_STATE_UNSPECIFIED}}
    expect: {verdict: PENDING, reason: unknown_status}
  - name: older than the operation
    started_at: 2026-03-01T12:30:00Z
    expect: {verdict: CONTRADICTED, reason: batch_predates_operation}
