format: 1
extends: bedrock.batch.results_ready

cases:
  - name: without counts, the results give the size
    readback: {totalRecordCount: null}
    results: {usable: 200}
    expect: {verdict: VERIFIED}
  - name: a guardrail blocked one
    results: {usable: 199, refused: 1}
    expect: {verdict: FAILED, reason: results_within_tolerance}
  - name: the bucket cannot be read
    unreadable: [results]
    expect: {verdict: UNVERIFIABLE, reason: evidence_unreadable}
  - name: too few records fail the job
    readback: {status: Failed, totalRecordCount: 0, successRecordCount: 0}
    expect: {verdict: FAILED, reason: terminal_failure}
