format: 1
id: acme.triage
version: 1.0.0
proves: The results are usable, and come from the ticket triage job.
extends: openai.batch.results_usable
inputs:
  pipeline: {type: string, default: ticket-triage, description: The job's name in the batch's metadata.}
conditions:
  - id: batch_is_the_jobs
    meaning: The batch's metadata names the job.
    path: $observed.batch.metadata.pipeline
    operator: eq
    expected: $input.pipeline
    evidence: batch
