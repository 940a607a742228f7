format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch_id: msgbatch_1
  readback:
    id: msgbatch_1
    processing_status: ended
    created_at: 2026-03-01T12:00:00.100435Z
    ended_at: 2026-03-01T13:00:00.5Z
    results_url: /v1/messages/batches/msgbatch_1/results
    request_counts: {processing: 0, succeeded: 20, errored: 0, canceled: 0, expired: 0}
  results: {usable: 20}

cases:
  - name: clean
    expect: {verdict: VERIFIED}
  - name: a refusal, which Anthropic counts as a success
    results: {usable: 19, refused: 1}
    expect: {verdict: FAILED, reason: results_within_tolerance}
  - name: an errored request within the tolerance
    inputs: {max_unusable_pct: 5}
    readback: {request_counts: {succeeded: 19, errored: 1}}
    results: {usable: 19, errored: 1}
    expect: {verdict: VERIFIED}
  - name: no tolerance passes a canceled batch
    inputs: {max_unusable_pct: 50}
    readback: {request_counts: {succeeded: 19, canceled: 1}}
    results: {usable: 19, cancelled: 1}
    expect: {verdict: FAILED, reason: requests_cancelled}
  - name: the results are archived
    unreadable: [results]
    expect: {verdict: UNVERIFIABLE, reason: evidence_unreadable}
