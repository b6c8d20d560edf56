"""What a confined child may not change inside its writable folders: files that run unconfined, and history.

The keeper imports these modules while a script waits, so they avoid the standard library's slow imports.
"""
