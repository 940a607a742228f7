version: 1
accounts:
  openai: {provider: openai, secret: OPENAI_API_KEY, webhook: {secret: OPENAI_WEBHOOK_SECRET}}
  research: {provider: anthropic, secret: ANTHROPIC_API_KEY}
  gateway: {provider: openai, secret: GATEWAY_KEY, base_url: "https://llm.example.com/v1"}
slack: {secret: SLACK_WEBHOOK}
schedule: "10 * * * *"
heartbeat: {secret: HEARTBEAT_URL}
remind_every_hours: 12
stall_hours: 10
pipelines:
  trials:
    match: {metadata: {purpose: "experiment*"}}
    ignore: true
  embeddings:
    match: {account: openai, endpoint: /v1/embeddings, min_requests: 1000}
    warning_failed_request_pct: 0.1
    critical_failed_request_pct: 1
    expected_every_hours: 26
    slack: {secret: SEARCH_TEAM_SLACK}
