format: 1
extends: gemini.batch.results_ready

cases:
  - name: a count that is left out is zero
    expect: {verdict: VERIFIED}
  - name: counts in strings
    readback: {metadata: {batchStats: {successfulRequestCount: "38", failedRequestCount: "2"}}}
    expect: {verdict: FAILED, reason: batch_no_request_failed}
  - name: no batchStats at all is not zero
    readback: {metadata: {batchStats: null}}
    expect: {verdict: UNVERIFIABLE}
