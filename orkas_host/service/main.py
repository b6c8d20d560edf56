"""The service's process. Without the garbage collector, its imports take a fifth less time."""

import gc

if __name__ == "__main__":
    gc.disable()
    from orkas_host.service.daemon import main

    gc.freeze()  # What the imports have made need not be looked through again and again.
    gc.enable()
    main()
