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

cases:
  - name: only the id is needed
    expect: {verdict: VERIFIED}
  - name: one errored
    readback: {request_counts: {succeeded: 19, errored: 1}}
    expect: {verdict: FAILED, reason: batch_no_request_failed}
  - name: some expired
    readback: {request_counts: {succeeded: 10, errored: 2, canceled: 3, expired: 5}}
    expect: {verdict: FAILED, reason: requests_expired}
  - name: some were canceled
    readback: {request_counts: {succeeded: 17, canceled: 3}}
    expect: {verdict: FAILED, reason: requests_cancelled}
  - name: a cancellation that came too late to stop anything
    readback: {cancel_initiated_at: "2026-03-01T12:59:00Z"}
    expect: {verdict: VERIFIED}
  - name: no results to fetch
    readback: {results_url: null}
    expect: {verdict: FAILED, reason: batch_output_present}
  - name: fewer requests than were submitted
    inputs: {request_count: 21}
    expect: {verdict: FAILED, reason: batch_request_count_matches}
