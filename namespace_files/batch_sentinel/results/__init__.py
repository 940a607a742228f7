"""Reconciliation: every request of a batch held against the result lines, whoever the provider is."""
