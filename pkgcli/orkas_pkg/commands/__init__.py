"""What stands between a package's commands and those who run them."""
