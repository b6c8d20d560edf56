"""Running a confined command for an agent: its output, its jobs and its ports."""
