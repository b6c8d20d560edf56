"""Where vectors come from: a model on this machine, or a provider's endpoint."""
