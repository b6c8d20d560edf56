"""The vault holds every secret that the host stores. This package also manages its key."""
