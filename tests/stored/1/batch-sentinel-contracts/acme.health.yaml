format: 1
id: acme.health
version: 1.0.0
without: [batch_empty]
rules:
  - {id: near_deadline, severity: CRITICAL}
  - id: too_large
    severity: WARNING
    when:
      - {path: $observed.batch.total, operator: gt, expected: 40000}
    message: "It has {total:count} requests, close to the provider's limit."
    advice: Split the job.
