# anthropic.message_batch.ended for a caller who may have only the batch's id.

extends: anthropic.message_batch.ended

conditions:
  - {id: batch_ended_in_window, optional: true}
  - {id: batch_created_in_window, optional: true}

contradictions:
  - {id: batch_predates_operation, optional: true}
  - {id: batch_completed_more_requests_than_intent, optional: true}
  - {id: batch_processing_count_exceeds_intent, optional: true}
