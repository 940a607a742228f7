format: 1
extends: together.batch.results_ready

given:
  results: {usable: 10}

cases:
  - name: the lines give the size
    inputs: {request_count: 10}
    expect: {verdict: VERIFIED}
  - name: fewer than were submitted
    inputs: {request_count: 11}
    expect: {verdict: FAILED, reason: batch_request_count_matches}
  - name: the error file may still be on its way
    now: 2026-03-01T13:00:30Z
    results: null
    expect: {verdict: PENDING, reason: inside_stale_read_window}
