"""A local page for seeing and deciding things. Like the commands, it holds no rules of its own."""
