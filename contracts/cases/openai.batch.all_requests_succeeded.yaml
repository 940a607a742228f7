format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch_id: batch_1
  readback:
    id: batch_1
    status: completed
    input_file_id: file-in
    output_file_id: file-out
    created_at: 1772366400    # 12:00
    completed_at: 1772370000  # 13:00
    request_counts: {total: 1000, completed: 1000, failed: 0}

cases:
  - name: clean
    expect: {verdict: VERIFIED}
  - name: an error file that is empty
    readback: {error_file_id: file-err}
    expect: {verdict: VERIFIED}
  - name: one request failed
    readback: {error_file_id: file-err, request_counts: {completed: 999, failed: 1}}
    error_file: {lines_seen: 1}
    expect: {verdict: FAILED, reason: batch_no_request_failed}
  - name: ten are neither answered nor counted as failed
    readback: {request_counts: {completed: 990}}
    expect: {verdict: FAILED, reason: batch_every_request_succeeded}
  - name: perfect counts, and lines in the error file
    readback: {error_file_id: file-err}
    error_file: {lines_seen: 10}
    expect: {verdict: FAILED, reason: batch_error_file_empty}
  - name: the error file cannot be read
    readback: {error_file_id: file-err}
    unreadable: [error_file]
    expect: {verdict: UNVERIFIABLE, reason: evidence_unreadable}
  - name: no counts are not zero failures
    readback: {request_counts: null}
    expect: {verdict: UNVERIFIABLE}
  - name: validating, where 0 of 0 are complete
    readback: {status: validating, request_counts: {total: 0, completed: 0}}
    expect: {verdict: PENDING, reason: still_running}
  - name: completed with no requests
    readback: {request_counts: {total: 0, completed: 0}}
    expect: {verdict: FAILED, reason: batch_has_requests}
  - name: fewer requests than were submitted
    inputs: {request_count: 1001}
    expect: {verdict: FAILED, reason: batch_request_count_matches}
  - name: answers, and only an error file
    readback: {output_file_id: null, error_file_id: file-err}
    expect: {verdict: FAILED, reason: batch_output_present}
