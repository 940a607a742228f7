format: 1
extends: azure_openai.batch.results_ready

cases:
  - name: results in Blob Storage say nothing against the batch
    readback: {output_file_id: "", error_file_id: "", output_blob: "https://store.example/out.jsonl"}
    expect: {verdict: UNVERIFIABLE, reason: results_in_blob_storage}
  - name: the lines stand in for null counts
    readback: {request_counts: null}
    results: {usable: 10}
    expect: {verdict: VERIFIED}
  - name: an answer that the content filter stopped
    results: {usable: 9, refused: 1}
    expect: {verdict: FAILED, reason: results_within_tolerance}
