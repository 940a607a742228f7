format: 1
extends: mistral.batch.results_ready

cases:
  - name: counts in quotes
    readback: {total_requests: "10", succeeded_requests: "10"}
    expect: {verdict: VERIFIED}
  - name: completed requests are not successes
    readback: {succeeded_requests: 7, failed_requests: 3}
    expect: {verdict: FAILED, reason: batch_no_request_failed}
  - name: an error that the counts miss
    error_file: {lines_seen: 1}
    expect: {verdict: FAILED, reason: batch_error_file_empty}
