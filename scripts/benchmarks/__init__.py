"""How fast reconciliation is, as ratios of whole processes measured in one run."""
