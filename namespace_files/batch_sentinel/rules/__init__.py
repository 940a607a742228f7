"""The rule engine: from evidence to outcomes, for contracts and health rules alike."""
