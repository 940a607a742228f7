format: 1
extends: xai.batch.results_ready

cases:
  - name: all that were to be added are in
    inputs: {request_count: 10}
    expect: {verdict: VERIFIED}
  - name: a batch from a file is sealed, so it will not grow
    inputs: {request_count: 20}
    readback: {input_file_id: file_in}
    expect: {verdict: FAILED, reason: batch_request_count_matches}
  - name: one request was cancelled
    readback: {state: {num_success: 9, num_cancelled: 1}}
    expect: {verdict: FAILED, reason: batch_every_request_succeeded}
