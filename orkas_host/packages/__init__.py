"""Read the package registry. Only `orkas_pkg` changes it."""
