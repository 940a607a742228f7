format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch:
    id: batch_1
    status: completed
    output_file_id: file-out
    completion_window: 24h
    created_at: 1772366400    # 12:00
    completed_at: 1772370000  # 13:00
    request_counts: {total: 1000, completed: 1000, failed: 0}

cases:
  - name: no batches
    batches: []
    expect: {status: LOW_VOLUME}
  - name: a clean batch
    batches: [{}]
    expect: {status: HEALTHY}
  - name: failed
    batches: [{status: failed}]
    expect: {status: CRITICAL, rules: [batch_failed]}
  - name: expired
    batches: [{status: expired}]
    expect: {status: CRITICAL, rules: [batch_expired]}
  - name: cancelled, with its unrun requests counted as failed
    batches: [{status: cancelled, request_counts: {total: 1000, completed: 100, failed: 900}}]
    expect: {status: HEALTHY}
  - name: just under the warning line
    batches: [{request_counts: {total: 10000, completed: 9801, failed: 199}}]
    expect: {status: HEALTHY}
  - name: on the warning line
    batches: [{request_counts: {total: 1000, completed: 980, failed: 20}}]
    expect: {status: WARNING, rules: [failed_requests_warning]}
  - name: on the critical line, with failures that are not counted as such
    batches: [{request_counts: {total: 1000, completed: 900, failed: 0}}]
    expect: {status: CRITICAL, rules: [failed_requests_critical]}
  - name: a trial in which all three failed
    batches: [{}, {id: batch_2, request_counts: {total: 3, completed: 0, failed: 3}}]
    expect: {status: CRITICAL, rules: [all_requests_failed]}
  - name: four failures in a trial, beside a large batch
    batches: [{}, {id: batch_2, request_counts: {total: 8, completed: 4, failed: 4}}]
    expect: {status: HEALTHY}
  - name: the same trial alone is the whole pool
    batches: [{request_counts: {total: 8, completed: 4, failed: 4}}]
    expect: {status: CRITICAL, rules: [pool_failed_requests_critical]}
  - name: small failures that add up
    batches:
      - {request_counts: {total: 100, completed: 97, failed: 3}}
      - {id: batch_2, request_counts: {total: 100, completed: 98, failed: 2}}
    expect: {status: WARNING, rules: [pool_failed_requests_warning]}
  - name: completed without counts
    batches: [{request_counts: null}]
    expect: {status: WARNING, rules: [counts_missing]}
  - name: completed without requests
    batches: [{request_counts: {total: 0, completed: 0, failed: 0}}]
    expect: {status: WARNING, rules: [batch_empty]}
  - name: no output file after an hour
    batches: [{output_file_id: null}]
    expect: {status: WARNING, rules: [output_missing]}
  - name: no output file after half a minute
    now: 2026-03-01T13:00:30Z
    batches: [{output_file_id: null}]
    expect: {status: HEALTHY}
  - name: a status that is not known
    batches: [{status: paused}]
    expect: {status: WARNING, rules: [status_unknown]}
  - name: validating for two hours
    batches: [{status: validating, request_counts: null}]
    expect: {status: HEALTHY}
  - name: validating for three hours
    now: 2026-03-01T15:00:00Z
    batches: [{status: validating, request_counts: null}]
    expect: {status: WARNING, rules: [stuck_in_phase]}
  - name: three hours from its deadline
    now: 2026-03-02T09:00:00Z
    batches: [{status: in_progress}]
    expect: {status: WARNING, rules: [near_deadline]}
  - name: past its deadline
    now: 2026-03-02T13:00:00Z
    batches: [{status: in_progress}]
    expect: {status: CRITICAL, rules: [past_deadline]}
  - name: still cancelling past its deadline, with no cancellation time
    now: 2026-03-02T18:00:00Z
    batches: [{status: cancelling}]
    expect: {status: WARNING, rules: [cancelling_past_deadline]}
  - name: no progress for ten hours
    now: 2026-03-01T23:00:00Z
    unmoved_since: 2026-03-01T13:00:00Z
    batches: [{status: in_progress, request_counts: {total: 1000, completed: 300, failed: 0}}]
    expect: {status: WARNING, rules: [stalled]}
  - name: past its deadline at Azure, which does not expire jobs
    provider: azure_openai
    now: 2026-03-02T22:00:00Z
    batches: [{status: in_progress}]
    expect: {status: WARNING, rules: [near_deadline]}
  - name: completed at Groq, with a rejected line
    provider: groq
    batches: [{errors: [{message: Use POST, line: 4}]}]
    expect: {status: WARNING, rules: [lines_rejected]}
  - name: running at Mistral for six days, with no known deadline
    provider: mistral
    now: 2026-03-07T12:00:00Z
    batches: [{status: RUNNING}]
    expect: {status: HEALTHY}
  - name: running at Mistral for eight days
    provider: mistral
    now: 2026-03-09T12:00:00Z
    batches: [{status: RUNNING}]
    expect: {status: WARNING, rules: [running_too_long]}
  - name: queued for 23 hours
    provider: mistral
    now: 2026-03-02T11:00:00Z
    batches: [{status: QUEUED}]
    expect: {status: HEALTHY}
  - name: queued for a day
    provider: mistral
    now: 2026-03-02T12:00:00Z
    batches: [{status: QUEUED}]
    expect: {status: WARNING, rules: [not_started]}
  - name: twins that both run
    batch: {status: in_progress, input_file_id: file-x}
    batches: [{}, {id: batch_2, created_at: 1772366405}]
    expect: {status: WARNING, rules: [twin_batches]}
  - name: three that ran side by side and have ended are one finding
    batch: {input_file_id: file-x}
    batches: [{}, {id: batch_2}, {id: batch_3}]
    expect: {status: WARNING, rules: [twin_batches]}
  - name: a twin that shows no model yet
    batch: {input_file_id: file-x}
    batches: [{status: in_progress, model: gpt-5}, {id: batch_2, status: validating}]
    expect: {status: WARNING, rules: [twin_batches]}
  - name: the same content, uploaded twice by submit
    batch: {status: in_progress, metadata: {batch_sentinel_digest: abc}}
    batches: [{input_file_id: file-x}, {id: batch_2, input_file_id: file-y}]
    expect: {status: WARNING, rules: [twin_batches]}
  - name: metadata that was copied to a batch of another file
    batch: {status: in_progress, metadata: {batch_sentinel_digest: abc, batch_sentinel_file: file-x}}
    batches: [{input_file_id: file-x}, {id: batch_2, input_file_id: file-y}]
    expect: {status: HEALTHY}
  - name: a rerun after the first has ended
    batch: {input_file_id: file-x}
    batches: [{}, {id: batch_2, status: in_progress, created_at: 1772370000}]
    expect: {status: HEALTHY}
  - name: a replacement for a batch that is being cancelled
    batch: {input_file_id: file-x}
    batches: [{status: cancelling}, {id: batch_2, status: in_progress}]
    expect: {status: HEALTHY}
  - name: two models on one input
    batch: {status: in_progress, input_file_id: file-x}
    batches: [{model: gpt-5}, {id: batch_2, model: gpt-5-mini}]
    expect: {status: HEALTHY}
  - name: a twin that failed validation was not billed
    batch: {input_file_id: file-x}
    batches:
      - {status: in_progress}
      - {id: batch_2, status: failed, output_file_id: null, request_counts: {total: 0, completed: 0, failed: 0}}
    expect: {status: CRITICAL, rules: [batch_failed]}
  # A part is: the job's id, round, section, start, stop, requests, unsent, left and retries.
  - name: a job just under the warning line, all in one batch
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}, request_counts: {total: 1000, completed: 961, failed: 39}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-1000-2000-2000-0-0-0}}
    expect: {status: HEALTHY}
  - name: a job on the warning line
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}, request_counts: {total: 1000, completed: 980, failed: 20}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-1000-2000-2000-0-0-0}, request_counts: {total: 1000, completed: 980, failed: 20}}
    expect: {status: WARNING, rules: [job_failed_requests_warning]}
  - name: a job just under the critical line
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}, request_counts: {total: 1000, completed: 801, failed: 199}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-1000-2000-2000-0-0-0}}
    expect: {status: WARNING, rules: [job_failed_requests_warning]}
  - name: a job on the critical line is one finding
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}, request_counts: {total: 1000, completed: 900, failed: 100}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-1000-2000-2000-0-0-0}, request_counts: {total: 1000, completed: 900, failed: 100}}
    expect: {status: CRITICAL, rules: [job_failed_requests_critical]}
  - name: a part that expired, with no retry
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}, status: expired, request_counts: {total: 1000, completed: 999, failed: 1}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-1000-2000-2000-0-0-0}}
    expect: {status: CRITICAL, rules: [job_batch_lost]}
  - name: a part that expired, and may yet be retried
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-2000-2000-0-0-1}, status: expired, request_counts: {total: 2000, completed: 1500, failed: 500}}
    expect: {status: HEALTHY}
  - name: a part that expired, and was never retried
    now: 2026-03-02T16:00:00Z
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-2000-2000-0-0-1}, status: expired, request_counts: {total: 2000, completed: 1500, failed: 500}}
    expect: {status: CRITICAL, rules: [batch_expired]}
  - name: a part that was redone, but for one request
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-2000-2000-0-0-1}, status: expired, request_counts: {total: 2000, completed: 1500, failed: 500}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-2-0-0-500-2000-0-0-0}, request_counts: {total: 500, completed: 499, failed: 1}}
    expect: {status: HEALTHY}
  - name: a retry that left some requests behind
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-2000-2000-0-0-1}, status: expired, request_counts: {total: 2000, completed: 1500, failed: 500}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-2-0-0-300-2000-0-200-0}, request_counts: {total: 300, completed: 300, failed: 0}}
    expect: {status: CRITICAL, rules: [job_failed_requests_critical]}
  - name: a part that bounced off a full queue
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-1000-2000-2000-0-0-0}, status: failed, output_file_id: null, errors: {data: [{code: token_limit_exceeded, message: Full}]}, request_counts: {total: 0, completed: 0, failed: 0}}
    expect: {status: HEALTHY}
  - name: a job that has paused for under three hours
    now: 2026-03-01T15:59:59Z
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}}
    expect: {status: HEALTHY}
  - name: a job that was left halfway
    now: 2026-03-01T16:00:00Z
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}}
    expect: {status: WARNING, rules: [job_abandoned]}
  - name: a job whose last part bounced, and was never sent again
    now: 2026-03-01T16:00:00Z
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}}
      - {id: batch_2, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-1000-2000-2000-0-0-0}, status: failed, output_file_id: null, errors: {data: [{code: token_limit_exceeded, message: Full}]}, request_counts: {total: 0, completed: 0, failed: 0}, failed_at: 1772370000}
    expect: {status: WARNING, rules: [job_abandoned]}
  - name: a job that was cancelled halfway
    now: 2026-03-01T16:00:00Z
    batches:
      - {id: batch_1, metadata: {batch_sentinel_part: 0123456789abcdef-1-0-0-1000-2000-1000-0-0}, status: cancelled, cancelled_at: 1772370000}
    expect: {status: HEALTHY}
