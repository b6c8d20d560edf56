"""The service's client: finding the service, starting it, and sending it requests."""
