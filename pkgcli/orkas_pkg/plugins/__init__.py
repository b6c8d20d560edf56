"""Read plugins in Claude's, Codex's and Gemini CLI's formats and the Agent Plugins standard, as one model."""
