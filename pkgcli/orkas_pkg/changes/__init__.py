"""How any change to a package is drafted, agreed to and made."""
