format: 1
extends: vertex.batch.results_ready

cases:
  - name: partly succeeded, and each row is there
    readback: {state: JOB_STATE_PARTIALLY_SUCCEEDED}
    results: {usable: 40}
    expect: {verdict: VERIFIED}
  - name: a truncated answer has an empty status too
    results: {usable: 39, truncated: 1}
    expect: {verdict: FAILED, reason: results_within_tolerance}
  - name: results in BigQuery are not read
    readback: {outputInfo: {gcsOutputDirectory: null, bigqueryOutputDataset: "bq://acme.batches"}}
    expect: {verdict: UNVERIFIABLE, reason: results_in_bigquery}
