format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch_id: batch_1
  readback:
    id: batch_1
    status: Completed
    endpoint: /chat/completions
    output_file_id: file-out
    error_file_id: file-err
    created_at: 2026-03-01T12:00:00.1234567+00:00
    completed_at: 2026-03-01T13:00:00.7654321+00:00
    request_counts: {total: 10, completed: 10, failed: null}

cases:
  - name: a status with a capital, and a time of seven decimals
    expect: {verdict: VERIFIED}
  - name: the endpoint that it shows contradicts nothing
    inputs: {endpoint: /v1/responses}
    expect: {verdict: VERIFIED}
  - name: results in Blob Storage
    readback: {output_file_id: "", error_file_id: "", output_blob: "https://store.example/out.jsonl"}
    expect: {verdict: VERIFIED}
  - name: two days old is late, not dead
    now: 2026-03-03T12:00:00Z
    readback: {status: in_progress}
    expect: {verdict: PENDING, reason: still_running}
