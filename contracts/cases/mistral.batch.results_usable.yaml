format: 1
extends: mistral.batch.results_ready

cases:
  - name: an inline job has no files
    readback: {input_files: [], output_file: null}
    results: {usable: 10}
    expect: {verdict: VERIFIED}
  - name: a failure without its id leaves its request unanswered
    results: {usable: 9, missing: 1, unknown_id: 1}
    expect: {verdict: FAILED, reason: results_within_tolerance}
  - name: the results are past their download window
    unreadable: [results]
    expect: {verdict: UNVERIFIABLE, reason: evidence_unreadable}
