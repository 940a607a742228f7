# Batch Sentinel's settings. This file holds the names of secrets, never their values.
version: 1

accounts:
  openai: {provider: openai, secret: OPENAI_API_KEY}
  # anthropic: {provider: anthropic, secret: ANTHROPIC_API_KEY}

# Leave out for logs only.
slack: {secret: SLACK_WEBHOOK}

# The sentinel's trigger stays disabled until this is set and the flows are installed again.
# schedule: "10 * * * *"

# For workers without internet access that have the packages already. `runner: docker` and an `image` go here too.
# worker: {packages: preinstalled}
