format: 1
id: sentinel.health
version: 1.2.0
description: The sentinel's rules for each batch, each job, each account's pool of completed batches, and each pipeline.

# A rule fires when all of its checks hold. In each group, only the most severe rule that fires is reported.
# On a tie, the first one wins. The failures of a batch that is `in_job` are judged by the rules for its job.
rules:
  - id: batch_failed
    severity: CRITICAL
    group: outcome
    when:
      - {path: $observed.batch.state, operator: eq, expected: failed}
      - {path: $observed.batch.in_job, operator: eq, expected: false}
    message: "{outcome}"
    advice: "{next_step}"

  - id: batch_expired
    severity: CRITICAL
    group: outcome
    when:
      - {path: $observed.batch.state, operator: eq, expected: expired}
      - {path: $observed.batch.in_job, operator: eq, expected: false}
    message: "{outcome}"
    advice: "{next_step}"

  # A batch too small for the next two rules.
  - id: all_requests_failed
    severity: CRITICAL
    group: outcome
    diagnose: true
    when:
      - {path: $observed.batch.lost_pct, operator: gte, expected: 100}
      - {path: $observed.batch.failures_are_real, operator: eq, expected: true}
      - {path: $observed.batch.lost, operator: lt, expected: 5}
      - {path: $observed.batch.in_job, operator: eq, expected: false}
    message: "{lost:count} of {total:count} requests failed. Status: {status}."
    advice: "{next_step}"

  # At least five failures, so that a small trial raises no alert. A running batch's share is of all its requests.
  - id: failed_requests_critical
    severity: CRITICAL
    group: outcome
    diagnose: true
    when:
      - {path: $observed.batch.lost, operator: gte, expected: 5}
      - {path: $observed.batch.failures_are_real, operator: eq, expected: true}
      - {path: $observed.batch.lost_pct, operator: gte, expected: $input.critical_failed_request_pct}
      - {path: $observed.batch.in_job, operator: eq, expected: false}
    message: "{lost:count} of {total:count} requests ({lost_pct:percent}) failed. Status: {status}."
    advice: "{next_step}"

  - id: failed_requests_warning
    severity: WARNING
    group: outcome
    diagnose: true
    when:
      - {path: $observed.batch.lost, operator: gte, expected: 5}
      - {path: $observed.batch.failures_are_real, operator: eq, expected: true}
      - {path: $observed.batch.lost_pct, operator: gte, expected: $input.warning_failed_request_pct}
      - {path: $observed.batch.in_job, operator: eq, expected: false}
    message: "{lost:count} of {total:count} requests ({lost_pct:percent}) failed. Status: {status}."
    advice: "{next_step}"

  - id: lines_rejected
    severity: WARNING
    group: outcome
    when:
      - {path: $observed.batch.rejected_lines, operator: eq, expected: true}
      - {path: $observed.batch.state, operator: eq, expected: completed}
    message: "The provider rejected some lines of its input, and its counts may leave them out. The first error: {first_error}."
    advice: Fix the lines that the provider names, and submit only those.

  - id: counts_missing
    severity: WARNING
    group: outcome
    when:
      - {path: $observed.batch.counts_known, operator: eq, expected: false}
      - {path: $observed.batch.state, operator: eq, expected: completed}
    message: "{outcome} How many failed is unknown."
    advice: Collect the batch to count its results.

  - id: batch_empty
    severity: WARNING
    group: outcome
    when:
      - {path: $observed.batch.total, operator: eq, expected: 0}
      - {path: $observed.batch.state, operator: eq, expected: completed}
      - {path: $observed.batch.seconds_since_end, operator: gt, expected: 60}
    message: "{outcome}"
    advice: "{next_step}"

  # A file can lag behind the status for a minute.
  - id: output_missing
    severity: WARNING
    when:
      - {path: $observed.batch.lacks_output, operator: eq, expected: true}
      - {path: $observed.batch.state, operator: eq, expected: completed}
      - {path: $observed.batch.seconds_since_end, operator: gt, expected: 60}
    message: "It ended {seconds_since_end:span} ago with {succeeded:count} answers, and still has no output file."
    advice: "{next_step}"

  - id: status_unknown
    severity: WARNING
    group: time
    when:
      - {path: $observed.batch.state, operator: eq, expected: unknown}
    message: "{outcome}"
    advice: "{next_step}"

  - id: past_deadline
    severity: CRITICAL
    group: time
    when:
      - {path: $observed.batch.state, operator: in, expected: [validating, running]}
      - {path: $observed.batch.hours_left, operator: lt, expected: 0}
      - {path: $observed.batch.expires, operator: eq, expected: true}
    message: "It is still {status} after {seconds_in_phase:span}: {progress}, {time_left}."
    advice: The provider should have ended it. Check its status page, and warn anyone who is waiting for the results.

  - id: not_started
    severity: WARNING
    group: time
    when:
      - {path: $observed.batch.queued, operator: eq, expected: true}
      - {path: $observed.batch.ended, operator: eq, expected: false}
      - {path: $observed.batch.seconds_old, operator: gte, expected: 86400}
    message: "It has not started after {seconds_old:span} in the provider's queue: {progress}, {time_left}."
    advice: Check the provider's status page and your quota. Cancel it before you resubmit, or both batches may be billed.

  # These three phases usually take minutes, but can take an hour or two for a large batch.
  - id: stuck_in_phase
    severity: WARNING
    group: time
    when:
      - {path: $observed.batch.state, operator: in, expected: [validating, finalizing, cancelling]}
      - {path: $observed.batch.seconds_in_phase, operator: gte, expected: 10800}
    message: "It has been {status} for {seconds_in_phase:span}: {progress}, {time_left}."
    advice: Check the provider's status page. Do not resubmit before it has ended, or both batches may be billed.

  # For a provider that does not report when cancelling began.
  - id: cancelling_past_deadline
    severity: WARNING
    group: time
    when:
      - {path: $observed.batch.state, operator: eq, expected: cancelling}
      - {path: $observed.batch.hours_left, operator: lt, expected: -3}
    message: "{outcome}"
    advice: Check the provider's status page.

  - id: near_deadline
    severity: WARNING
    group: time
    when:
      - {path: $observed.batch.state, operator: in, expected: [validating, running, finalizing]}
      - {path: $observed.batch.hours_left, operator: lt, expected: $input.expiry_warning_hours}
    message: "{outcome}"
    advice: "{next_step}"

  # No provider's window is longer than 7 days.
  - id: running_too_long
    severity: WARNING
    group: time
    when:
      - {path: $observed.batch.state, operator: eq, expected: running}
      - {path: $observed.batch.has_deadline, operator: eq, expected: false}
      - {path: $observed.batch.seconds_old, operator: gt, expected: 604800}
    message: "It is still {status} after {seconds_old:span}: {progress}, {time_left}."
    advice: "{next_step}"

  # This needs counts that have changed before, and the state that the sentinel saved on an earlier run.
  - id: stalled
    severity: WARNING
    group: time
    when:
      - {path: $observed.batch.state, operator: eq, expected: running}
      - {path: $observed.batch.hours_unmoved, operator: gte, expected: $input.stall_hours}
    message: "Its counts have not changed for {seconds_unmoved:span}: {progress}, {time_left}."
    advice: "{next_step}"

  # Only the newest batch of a group has `twins`, so that the group is one finding.
  - id: twin_batches
    severity: WARNING
    when:
      - {path: $observed.batch.twins, operator: gte, expected: 1}
    message: "{id} has the same input and model as {twin_ids}, and they ran at the same time. The work may be billed twice."
    advice: Cancel all but one if they are still running, and load only one set of results. If this is intended, set allow_twins in a pipeline.

  # Only in a pipeline with `collect_within_hours`, since no provider shows downloads.
  - id: not_collected
    severity: WARNING
    when:
      - {path: $observed.batch.uncollected, operator: eq, expected: true}
    message: "It ended {seconds_since_end:span} ago, and there is no record that its results were collected or verified. {retention}"
    advice: The answers are paid for. Collect them, or acknowledge the batch if they were fetched in another way.

  # A job's `lost` leaves out what bounced off a full queue, what was sent again, and what a retry round may still send.
  - id: job_batch_lost
    scope: job
    severity: CRITICAL
    group: outcome
    when:
      - {path: $observed.job.dead_batches, operator: gte, expected: 1}
    message: "The job {key} has no answer to {lost:count} of {total:count} requests ({lost_pct:percent}). {worst_outcome}"
    advice: Run the job again with the same file, key and pipeline. It pays for nothing twice, and says how to send the rest.

  - id: job_failed_requests_critical
    scope: job
    severity: CRITICAL
    group: outcome
    diagnose: true
    when:
      - {path: $observed.job.lost_pct, operator: gte, expected: $input.critical_failed_request_pct}
    message: "{lost:count} of {total:count} requests ({lost_pct:percent}) of the job {key} failed: {worst_batches}."
    advice: >-
      Run the job again with the same file, key and pipeline: its verdict says what can be retried. If the loss is acceptable,
      acknowledge the job.

  - id: job_failed_requests_warning
    scope: job
    severity: WARNING
    group: outcome
    diagnose: true
    when:
      - {path: $observed.job.lost_pct, operator: gte, expected: $input.warning_failed_request_pct}
    message: "{lost:count} of {total:count} requests ({lost_pct:percent}) of the job {key} failed: {worst_batches}."
    advice: >-
      Run the job again with the same file, key and pipeline: its verdict says what can be retried. If the loss is acceptable,
      acknowledge the job.

  - id: job_abandoned
    scope: job
    severity: WARNING
    when:
      - {path: $observed.job.unfinished, operator: eq, expected: true}
      - {path: $observed.job.idle, operator: eq, expected: true}
    message: "The job {key} of {total:count} requests has done nothing for {seconds_idle:span}, with {work_left}. {doubt}"
    advice: Run it again with the same file, key and pipeline, which resumes it and pays for nothing twice. If it is no longer wanted, acknowledge {id}.

  - id: pool_failed_requests_critical
    scope: pool
    severity: CRITICAL
    group: outcome
    when:
      - {path: $observed.pool.lost_pct, operator: gte, expected: $input.critical_failed_request_pct}
    message: "{lost:count} of {total:count} requests ({lost_pct:percent}) in completed batches failed: {worst_batches}."
    advice: Collect these batches to see which requests can be retried, and which need a fix.

  - id: pool_failed_requests_warning
    scope: pool
    severity: WARNING
    group: outcome
    when:
      - {path: $observed.pool.lost_pct, operator: gte, expected: $input.warning_failed_request_pct}
    message: "{lost:count} of {total:count} requests ({lost_pct:percent}) in completed batches failed: {worst_batches}."
    advice: Collect these batches to see which requests can be retried, and which need a fix.

  - id: pipeline_silent
    scope: pipeline
    severity: CRITICAL
    when:
      - {path: $observed.pipeline.overdue, operator: eq, expected: true}
    message: "A batch is expected at least every {expected_every_hours} h, and {last_seen}."
    advice: Check the job that should have submitted it.
