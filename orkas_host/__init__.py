"""Install a skill once, and every agent on the machine can use it."""

__version__ = "0.1.0"
