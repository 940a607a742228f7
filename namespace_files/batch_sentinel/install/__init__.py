"""Gets the flows and their code into Kestra."""
