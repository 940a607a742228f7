format: 1
id: job.results_usable
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
provider: any
level: usable
proves: >-
  Every request of a job was sent, every batch was read and is the one that was submitted, and each request has exactly
  one usable answer over all rounds, within your tolerance. It is the contract of `run`.

subject:
  type: job
  identity: {job_id: $action.result.id}

action:
  intent: Have the provider answer a set of requests, in as many batches and rounds as that takes.
  effect: ai.batch_job_start
  operation: run
  idempotency: key
  retry_safe: true

inputs:
  max_unusable_pct:
    type: percent
    default: 0
    description: The share of the job's requests that may lack a usable answer.
  accept:
    type: outcomes
    default: []
    description: Outcomes to treat as usable. Choose from truncated, refused, empty and off_schema.

correlation:
  - id: job_id
    assurance: strong
    required: true
    keys:
      - {name: job_id, from: $action.result.id, matches: $observed.job.id}

evidence:
  minimum_level: E2
  independent_channel_required: true
  minimum_channels: 2
  channels:
    - id: job
      level: E2
      independence: provider readback
      verifier: http
      description: The job's batches, each judged by its provider's contract of the usable level.
    - id: results
      level: E2
      independence: provider readback
      verifier: http
      description: The last outcome of each request. It is summary.json, with unusable_pct and stray_pct.

contradictions:
  - id: batch_contradicted
    class: wrong subject
    reason: One of its batches is not the batch that was submitted.
    path: $observed.job.contradicted
    operator: gt
    expected: 0

states:
  - id: job_unfinished
    path: $observed.job | .interrupted or .unread > 0
    operator: eq
    expected: true
    verdict: UNVERIFIABLE
    reason: The run ended before all of its batches were submitted and read.

conditions:
  - id: job_batches_sound
    meaning: Nothing is wrong with any batch, except that it may lack answers.
    path: $observed.job.in_doubt
    operator: eq
    expected: 0
    evidence: job
  - id: job_every_request_sent
    meaning: Each request was in a batch that ran.
    path: $observed.job.unsent
    operator: eq
    expected: 0
    evidence: job
  - id: results_within_tolerance
    meaning: Each request has exactly one usable answer, except for the share that you tolerate.
    path: $observed.results.unusable_pct
    operator: lte
    expected: $input.max_unusable_pct
    evidence: results
  - id: results_have_no_strays
    meaning: Each line can be read and belongs to a request, except for the same share.
    path: $observed.results.stray_pct
    operator: lte
    expected: $input.max_unusable_pct
    evidence: results

# Each batch is timed by its own contract, so nothing reads these.
timing:
  initial_delay_ms: 0
  poll_interval_ms: 1000
  backoff: {type: exponential, factor: 1, max_ms: 300000}
  max_attempts: 1
  timeout_ms: 0
  stale_read_window_ms: 0
  on_timeout: {verdict: UNVERIFIABLE, reason: timeout, escalate: true}
