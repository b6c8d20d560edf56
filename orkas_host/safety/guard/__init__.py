"""The guard keeps a confined child from changing git history, and files that would later run unconfined.

The keeper imports these modules while a script waits, so they avoid the standard library's slow imports.
"""
