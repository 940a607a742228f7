format: 1

given:
  job: {id: job-1, requests: 1000, batches: 3}

cases:
  - name: every request has a usable answer
    results: {usable: 1000}
    expect: {verdict: VERIFIED, reason: all_conditions_hold}
  - name: the tolerance is a share of the whole job
    job: {rounds: 2}
    inputs: {max_unusable_pct: 1}
    results: {usable: 990, expired: 10}
    expect: {verdict: VERIFIED, reason: usable_after_retry}
  - name: one answer too few
    inputs: {max_unusable_pct: 1}
    results: {usable: 989, errored: 11}
    expect: {verdict: FAILED, reason: results_within_tolerance}
  - name: no tolerance covers requests that were never sent
    job: {unsent: 5, stopped: cancelled}
    inputs: {max_unusable_pct: 1}
    results: {usable: 995, cancelled: 5}
    expect: {verdict: FAILED, reason: cancelled}
  - name: no tolerance covers a batch that was not read
    job: {unread: 1}
    inputs: {max_unusable_pct: 1}
    results: {usable: 995, missing: 5}
    expect: {verdict: UNVERIFIABLE, reason: job_unfinished}
  - name: a batch fails its own contract
    job: {in_doubt: 1}
    results: {usable: 1000}
    expect: {verdict: FAILED, reason: job_batches_sound}
  - name: a batch is another job's
    job: {contradicted: 1, unread: 1}
    results: {usable: 600, missing: 400}
    expect: {verdict: CONTRADICTED, reason: batch_contradicted}
  - name: the results are unknown
    expect: {verdict: UNVERIFIABLE, reason: results_within_tolerance}
