"""Work out what a skill needs in order to run, whether it has that, and where its environment is."""
