"""How each provider's request and result lines read. Nothing here does I/O."""
