format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch_id: batch_1
  started_at: 2026-03-01T11:59:50Z
  inputs: {input_file_id: file-in, endpoint: /v1/chat/completions}
  readback:
    id: batch_1
    status: completed
    endpoint: /v1/chat/completions
    input_file_id: file-in
    output_file_id: file-out
    created_at: 1772366400    # 12:00
    completed_at: 1772370000  # 13:00
    request_counts: {total: 10, completed: 10, failed: 0}
  events:
    - {id: evt_1, type: batch.completed, batch_id: batch_1, created_at: 1772370000, origin: signature}

cases:
  - name: completed, with its event
    expect: {verdict: VERIFIED}
  - name: every request failed, which this level does not look at
    readback: {output_file_id: null, request_counts: {completed: 0, failed: 10}}
    expect: {verdict: VERIFIED}
  - name: the event has not come yet
    events: null
    expect: {verdict: PENDING, reason: batch_completed_event}
  - name: the event is for another batch
    events: [{id: evt_1, batch_id: batch_2}]
    expect: {verdict: PENDING, reason: batch_completed_event}
  - name: the event never came
    now: 2026-03-02T14:00:00Z
    events: null
    expect: {verdict: UNVERIFIABLE, reason: evidence_unavailable_before_timeout}
  - name: an event does not make a running batch complete
    readback: {status: finalizing}
    expect: {verdict: PENDING, reason: still_running}
  - name: created within the second in which the operation began
    started_at: 2026-03-01T12:00:00.700Z
    expect: {verdict: VERIFIED}
  - name: older than the operation
    started_at: 2026-03-01T12:00:06Z
    expect: {verdict: CONTRADICTED, reason: batch_predates_operation}
  - name: another input file
    readback: {input_file_id: file-other}
    expect: {verdict: CONTRADICTED, reason: batch_on_wrong_input_file}
  - name: another endpoint
    readback: {endpoint: /v1/embeddings}
    expect: {verdict: CONTRADICTED, reason: batch_on_wrong_endpoint}
  - name: the same endpoint without its /v1
    inputs: {endpoint: /chat/completions}
    expect: {verdict: VERIFIED}
  - name: a contradiction comes before a state rule
    readback: {status: failed, input_file_id: file-other}
    expect: {verdict: CONTRADICTED, reason: batch_on_wrong_input_file}
  - name: a missing input file id neither verifies nor contradicts
    readback: {input_file_id: null}
    expect: {verdict: UNVERIFIABLE, reason: batch_input_file_matches}
  - name: failed
    readback: {status: failed}
    expect: {verdict: FAILED, reason: terminal_failure}
  - name: expired
    readback: {status: expired}
    expect: {verdict: FAILED, reason: terminal_failure}
  - name: cancelled
    readback: {status: cancelled}
    expect: {verdict: CONTRADICTED, reason: cancelled}
  - name: the reply is about another batch
    readback: {id: batch_2}
    expect: {verdict: PENDING, reason: unreadable_reply}
