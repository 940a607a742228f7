format: 1
extends: bedrock.batch.results_ready

cases:
  - name: every record succeeded
    expect: {verdict: VERIFIED}
  - name: two records failed
    readback: {successRecordCount: 198, errorRecordCount: 2}
    expect: {verdict: FAILED, reason: batch_no_request_failed}
  - name: counts of zero are unknown
    readback: {totalRecordCount: 0, successRecordCount: 0}
    expect: {verdict: UNVERIFIABLE}
  - name: the manifest has the counts
    readback:
      totalRecordCount: null
      manifest: {totalRecordCount: 200, successRecordCount: 200, errorRecordCount: 0}
    expect: {verdict: VERIFIED}
