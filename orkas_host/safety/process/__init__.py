"""The launcher, process trees, and the keeper that supervises each."""
