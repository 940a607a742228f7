format: 1

given:
  now: 2026-03-01T14:00:00Z
  batch_id: k3x9k3x9k3x9
  readback:
    jobArn: arn:aws:bedrock:us-east-1:123456789012:model-invocation-job/k3x9k3x9k3x9
    status: Completed
    submitTime: 2026-03-01T12:00:04.120Z
    endTime: 2026-03-01T13:00:00Z
    inputDataConfig: {s3InputDataConfig: {s3Uri: "s3://acme/in/reviews.jsonl"}}
    outputDataConfig: {s3OutputDataConfig: {s3Uri: "s3://acme/out/"}}
    totalRecordCount: 200
    successRecordCount: 200
    errorRecordCount: 0

cases:
  - name: completed, although every record failed
    readback: {successRecordCount: 0, errorRecordCount: 200}
    expect: {verdict: VERIFIED}
  - name: scheduled for six days
    now: 2026-03-07T12:00:00Z
    readback: {status: Scheduled}
    expect: {verdict: PENDING, reason: still_running}
  - name: partially completed means out of time
    readback: {status: PartiallyCompleted, successRecordCount: 120}
    expect: {verdict: FAILED, reason: terminal_failure}
  - name: stopped by a person
    readback: {status: Stopped}
    expect: {verdict: CONTRADICTED, reason: cancelled}
  - name: it ran another object
    inputs: {input_file_id: "s3://acme/in/tickets.jsonl"}
    expect: {verdict: CONTRADICTED, reason: batch_on_wrong_input_file}
