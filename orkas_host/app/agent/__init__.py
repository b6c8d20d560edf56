"""Wiring the engine to the host: profiles, plugins, turns and live conversations."""
