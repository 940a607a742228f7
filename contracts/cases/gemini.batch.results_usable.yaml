format: 1
extends: gemini.batch.results_ready

cases:
  - name: inline results
    readback: {metadata: {output: {responsesFile: null, inlinedResponses: {}}}}
    results: {usable: 40}
    expect: {verdict: VERIFIED}
  - name: a blocked prompt
    results: {usable: 39, refused: 1}
    expect: {verdict: FAILED, reason: results_within_tolerance}
  - name: expiry leaves nothing
    readback: {metadata: {state: BATCH_STATE_EXPIRED, output: null}}
    results: {expired: 40}
    expect: {verdict: FAILED, reason: terminal_failure}
