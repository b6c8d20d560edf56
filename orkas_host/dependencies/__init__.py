"""What a skill needs in order to run, whether it has that, and the environment that is built for it."""
