"""The back ends, one per module, by which the operating system enforces a `SandboxSpec`."""
