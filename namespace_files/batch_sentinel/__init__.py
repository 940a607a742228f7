"""Watch LLM batch jobs and prove that the results arrived."""
