id: query-to-table
namespace: company.data
description: |
  From a query to a file that a warehouse can load: each review gets the model's answer as free text, in its own row.

  Replace `query` with your own, and `load` with your warehouse's load task. Unless every row has a usable answer, `label`
  fails and `load` never runs.

inputs:
  - id: day
    type: STRING
    defaults: "2026-03-01"
    displayName: Day
    description: Names the job. An execution with the same day resumes it, whenever it starts, and pays for nothing twice.

tasks:
  - id: query
    type: io.kestra.plugin.jdbc.duckdb.Query
    description: Any query task will do, if it stores its rows.
    sql: SELECT * FROM (VALUES ('007', 'Très bien, "as new"'), ('008', 'Arrived broken')) AS reviews (id, review)
    # The rows are stored as ION. Its dates and decimals arrive as text, in the template and in `table`.
    fetchType: STORE

  - id: label
    type: io.kestra.plugin.core.flow.Subflow
    description: Make a request for each row, run them as one job, and join the answers to the rows.
    namespace: company.team
    flowId: batch-run
    inputs:
      rows: "{{ outputs.query.uri }}"
      # Without verbatim, Kestra would try to fill in the column itself. Its tag raw cannot span lines.
      template: |
        {% verbatim %}
        model: gpt-5-mini
        messages:
          - role: user
            content: "Is this review positive? {{ review }}"
        {% endverbatim %}
      key: "reviews-{{ inputs.day }}"
      retries: 1

  - id: load
    type: io.kestra.plugin.core.log.Log
    description: Your load goes here. `table` is Parquet, with the query's columns and the answer as `text`.
    message: "Loading {{ outputs.label.outputs.counts.usable }} rows from {{ outputs.label.outputs.table }}"
