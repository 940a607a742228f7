"""`list` and `report`: the batches of all accounts, with what was recorded when their results were read."""
