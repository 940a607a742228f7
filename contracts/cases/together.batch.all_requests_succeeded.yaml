format: 1
extends: together.batch.results_ready

cases:
  - name: COMPLETED alone proves nothing
    expect: {verdict: PENDING, reason: results_not_read}
  - name: a truncated answer is a success
    results: {usable: 9, truncated: 1}
    expect: {verdict: VERIFIED}
  - name: one error
    results: {usable: 9, errored: 1}
    expect: {verdict: FAILED, reason: batch_no_request_failed}
  - name: one request in neither file
    results: {usable: 9, missing: 1}
    expect: {verdict: FAILED, reason: batch_every_request_succeeded}
