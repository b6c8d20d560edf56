"""An agent learns from its own conversations: private skills, and what it is good and bad at."""
