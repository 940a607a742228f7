format: 1
extends: vertex.batch.results_ready

cases:
  - name: a count that is left out is zero
    expect: {verdict: VERIFIED}
  - name: rows that never ran
    readback: {completionStats: {incompleteCount: "2"}}
    expect: {verdict: FAILED, reason: batch_every_request_succeeded}
  - name: a count of -1 is unknown
    readback: {completionStats: {incompleteCount: "-1"}}
    expect: {verdict: UNVERIFIABLE}
  - name: no completionStats at all is not zero
    readback: {completionStats: null}
    expect: {verdict: UNVERIFIABLE}
  - name: partly succeeded, whatever the counts say
    readback: {state: JOB_STATE_PARTIALLY_SUCCEEDED}
    expect: {verdict: FAILED, reason: batch_not_partial}
