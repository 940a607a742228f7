# Batch Sentinel's settings. This file contains the names of secrets, never their values.
version: 1

accounts:
  openai: {provider: openai, secret: OPENAI_API_KEY}
  # anthropic: {provider: anthropic, secret: ANTHROPIC_API_KEY}

# Remove this line to send alerts only to the log.
slack: {secret: SLACK_WEBHOOK}

# Teams gets what Slack gets, and PagerDuty gets each page. In the EU, add `url: "https://events.eu.pagerduty.com"`.
# teams: {secret: TEAMS_WEBHOOK}
# pagerduty: {secret: PAGERDUTY_ROUTING_KEY}

# The sentinel's trigger stays disabled until this is set and the flows are installed again.
# schedule: "10 * * * *"

# Turns the poller on, so that waiting verifications cost almost nothing. The secret holds USERNAME:PASSWORD.
# kestra: {url: "http://localhost:8080", secret: KESTRA_LOGIN}

# For offline workers that already have the packages. `runner: docker` and `image` also go here.
# worker: {packages: preinstalled}
