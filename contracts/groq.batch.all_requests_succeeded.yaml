format: 1
id: groq.batch.all_requests_succeeded
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  No request failed, by Groq's counts and by an empty error file, and no input line was turned down. An answer may
  still be truncated or refused.

extends: [groq.batch.results_ready, succeeded, empty_error_file]

conditions:
  - id: batch_no_line_rejected
    meaning: Groq turned down no line of the input. Such a line need not be in its counts.
    path: $observed.batch.rejected_lines
    operator: eq
    expected: false
    evidence: batch
