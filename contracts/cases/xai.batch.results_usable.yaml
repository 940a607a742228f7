format: 1
extends: xai.batch.results_ready

given:
  results: {usable: 10}

cases:
  - name: every page was read
    expect: {verdict: VERIFIED}
  - name: results can be read mid-run, and prove nothing then
    readback: {state: {num_pending: 1, num_success: 9}}
    expect: {verdict: PENDING, reason: still_running}
  - name: a page could not be read
    unreadable: [results]
    expect: {verdict: UNVERIFIABLE, reason: evidence_unreadable}
