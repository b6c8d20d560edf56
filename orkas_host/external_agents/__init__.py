"""Give other makers' agents the bridge, and send them tasks. Their paths are in `base.agent_paths`."""
