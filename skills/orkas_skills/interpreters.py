"""This table says which files are scripts, and which program runs one that has no `#!` line."""

INTERPRETERS = {
    ".py": "python3",
    **dict.fromkeys((".sh", ".bash"), "bash"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts", ".mts"), "node"),
    ".rb": "ruby",
    ".pl": "perl",
    ".zsh": "zsh",
    **dict.fromkeys((".R", ".r"), "Rscript"),
    ".ps1": "pwsh",
}
