"""Turn other tools' project files into a manifest. Those files are only read."""
