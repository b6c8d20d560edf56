"""A conversation is a group chat, in which the user, a commander and its members talk over one bus."""
