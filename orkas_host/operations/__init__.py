"""What the user does, for the commands and the console alike. Every "only the user may" check is here."""
