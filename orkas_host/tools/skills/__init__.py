"""The tools that find, read and run skills and packages' commands."""
