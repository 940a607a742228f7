format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch_id: job-1
  readback:
    id: job-1
    status: COMPLETED
    output_file_id: file-out
    created_at: 2026-03-01T12:00:00Z
    job_deadline: 2026-03-02T12:00:00Z
    completed_at: 2026-03-01T13:00:00Z

cases:
  - name: no counts are needed at this level
    expect: {verdict: VERIFIED}
  - name: no result file
    readback: {output_file_id: null}
    expect: {verdict: FAILED, reason: batch_result_file_present}
  - name: only EXPIRED proves expiry
    now: 2026-03-04T10:00:00Z
    readback: {status: IN_PROGRESS}
    expect: {verdict: PENDING, reason: still_running}
  - name: CANCELING, with one L
    readback: {status: CANCELING}
    expect: {verdict: PENDING, reason: still_running}
