format: 1
given:
  now: 2026-03-01T14:00:00Z
  batch_id: batch_1
  readback:
    id: batch_1
    status: completed
    created_at: 1772366400
    completed_at: 1772370000
    output_file_id: file-out
    request_counts: {total: 10, completed: 10, failed: 0}
    metadata: {pipeline: ticket-triage}
  results: {usable: 10}
cases:
  - {name: ours, expect: {verdict: VERIFIED}}
  - name: another job's
    readback: {metadata: {pipeline: trial}}
    expect: {verdict: FAILED, reason: batch_is_the_jobs}
