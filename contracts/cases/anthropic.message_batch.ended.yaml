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
  started_at: 2026-03-01T11:59:50Z
  inputs: {request_count: 20}

cases:
  - name: ended
    expect: {verdict: VERIFIED}
  - name: half have no answer, which this level does not look at
    readback: {request_counts: {succeeded: 10, errored: 2, canceled: 3, expired: 5}}
    expect: {verdict: VERIFIED}
  - name: in progress for 20 hours
    now: 2026-03-02T08:00:00Z
    readback: {processing_status: in_progress, ended_at: null, request_counts: {processing: 20, succeeded: 0}}
    expect: {verdict: PENDING, reason: still_processing}
  - name: canceling after 25 hours
    now: 2026-03-02T13:00:00Z
    readback: {processing_status: canceling, ended_at: null, request_counts: {processing: 20, succeeded: 0}}
    expect: {verdict: UNVERIFIABLE, reason: evidence_unavailable_before_timeout}
  - name: a status that is not known, although all else fits
    readback: {processing_status: archived}
    expect: {verdict: PENDING, reason: unknown_status}
  - name: older than the operation
    started_at: 2026-03-01T12:30:00Z
    expect: {verdict: CONTRADICTED, reason: batch_predates_operation}
  - name: more answers than requests
    inputs: {request_count: 19}
    expect: {verdict: CONTRADICTED, reason: batch_completed_more_requests_than_intent}
  - name: more running than were submitted
    readback: {processing_status: in_progress, ended_at: null, request_counts: {processing: 40, succeeded: 0}}
    expect: {verdict: CONTRADICTED, reason: batch_processing_count_exceeds_intent}
  - name: ended with a request still processing, past the stale read window
    readback: {request_counts: {processing: 1, succeeded: 19}}
    expect: {verdict: FAILED, reason: batch_no_request_still_processing}
