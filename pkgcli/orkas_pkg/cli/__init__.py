"""These modules parse and print for `orkas-pkg` and `orkas market`. They hold no rules."""
