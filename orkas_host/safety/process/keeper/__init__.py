"""The parent of every third-party process. It runs under `python -I -S`, and every script waits for it.

So these modules import nothing else of ours but the guard, and take the standard library's C modules
without their Python wrappers. That nearly halves the keeper's start-up time.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal
    import stat
    import struct
else:
    import _signal as signal
    import _stat as stat
    import _struct as struct
    import posix as os

__all__ = ["TYPE_CHECKING", "os", "signal", "stat", "struct"]
