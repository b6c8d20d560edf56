"""The host's own agent: profiles, plugins, turns, open conversations and reflection."""
