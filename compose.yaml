# Kestra with the flows deployed, and a sandbox in place of OpenAI, Anthropic and Slack. It needs no key.
#   docker compose up --build
# Then open http://localhost:8080, and log in as admin@example.com with Sentinel1. For trying things out only.
name: batch-sentinel

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_DB: kestra
      POSTGRES_USER: kestra
      POSTGRES_PASSWORD: kestra
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kestra]
      interval: 5s
      retries: 30

  sandbox:
    build: {context: ., target: cli}
    command: [python, -m, batch_sentinel.sandbox, --host, 0.0.0.0, --port, "8000"]

  kestra:
    build: {context: ., target: kestra}
    command: server standalone
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["storage:/app/storage"]
    environment:
      # The sandbox's made-up keys and its Slack address, in base64.
      SECRET_OPENAI_API_KEY: c2stc2FuZGJveC1vcGVuYWkta2V5
      SECRET_ANTHROPIC_API_KEY: c2stc2FuZGJveC1hbnRocm9waWMta2V5
      SECRET_SLACK_WEBHOOK: aHR0cDovL3NhbmRib3g6ODAwMC9ob29rLXNsYWNr
      KESTRA_CONFIGURATION: |
        datasources:
          postgres:
            url: jdbc:postgresql://postgres:5432/kestra
            driver-class-name: org.postgresql.Driver
            username: kestra
            password: kestra
        kestra:
          url: http://localhost:8080/
          server:
            basic-auth: {username: admin@example.com, password: Sentinel1}
          repository: {type: postgres}
          queue: {type: postgres}
          storage:
            type: local
            local: {base-path: /app/storage}
          tutorial-flows: {enabled: false}
    depends_on:
      postgres: {condition: service_healthy}
      sandbox: {condition: service_started}
    healthcheck:
      test: [CMD, curl, --fail, --silent, --user, "admin@example.com:Sentinel1", "http://127.0.0.1:8080/api/v1/configs"]
      interval: 5s
      retries: 120

  deploy:
    build: {context: ., target: cli}
    command: [batch-sentinel, deploy, --config, /batch-sentinel.yaml, --check]
    environment:
      KESTRA_URL: http://kestra:8080
      KESTRA_USERNAME: admin@example.com
      KESTRA_PASSWORD: Sentinel1
    configs:
      - {source: settings, target: /batch-sentinel.yaml}
    depends_on:
      kestra: {condition: service_healthy}

configs:
  settings:
    content: |
      version: 1
      accounts:
        openai: {provider: openai, secret: OPENAI_API_KEY, base_url: "http://sandbox:8000/openai/v1"}
        anthropic: {provider: anthropic, secret: ANTHROPIC_API_KEY, base_url: "http://sandbox:8000/anthropic"}
      slack: {secret: SLACK_WEBHOOK}
      worker: {packages: preinstalled}

volumes:
  postgres:
  storage:
