"""Which files a script may reach. `confinement` has the operating system enforce it."""
