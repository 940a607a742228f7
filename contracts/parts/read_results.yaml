# For contracts that download the results and read every line.

evidence:
  channels:
    - id: results
      level: E2
      independence: provider readback
      verifier: http
      description: Every result line, joined to its request by id. It is summary.json, with unusable_pct and stray_pct.
