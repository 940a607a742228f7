format: 1
id: groq.batch.results_usable
version: 1.0.0
publisher: Batch Sentinel
certification: provisional
proves: >-
  Each request has exactly one usable answer, within the caller's tolerance. An input line that Groq turned down is a
  request without an answer.

extends: [groq.batch.results_ready, usable]

conditions:
  - id: batch_request_count_matches
    meaning: It holds as many requests as the caller submitted, with the lines that Groq turned down.
    path: if $observed.batch.rejected_lines then $observed.results.requests else $observed.batch.total end
    evidence: results
  - id: rejected_lines_counted
    meaning: If Groq turned down lines, the results were held against the requests, and not against its total.
    path: $observed.results.ids_checked or ($observed.batch.rejected_lines | not)
    operator: eq
    expected: true
    evidence: results
