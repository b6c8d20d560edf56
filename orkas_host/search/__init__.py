"""Find passages by words and by meaning, for skills, connectors' tools, knowledge and memory."""
