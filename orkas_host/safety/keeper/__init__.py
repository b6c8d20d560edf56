"""The parent of every third-party process. It runs under `python -I -S`, and every script waits for it.

So these modules import nothing else of ours, and only the quickest parts of the standard library.
"""
