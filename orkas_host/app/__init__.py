"""The only wiring: the Host, the service around it, and the service's client."""
