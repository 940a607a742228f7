"""From a request file to one batch, at most once for each key. No other package writes to a provider."""
