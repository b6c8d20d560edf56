"""The faces of `orkas-pkg` and `orkas market`. They hold no rules."""
