"""The wiring: the Host, and the entry point that stored launchers name."""
