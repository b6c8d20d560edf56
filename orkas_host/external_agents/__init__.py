"""Other makers' agents: giving them the bridge, and sending them tasks."""
