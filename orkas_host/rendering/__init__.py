"""Events and approval requests as text, for the commands and the console."""
