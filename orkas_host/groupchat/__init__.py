"""A conversation as a room: the user, a commander and its members, who talk over one bus."""
