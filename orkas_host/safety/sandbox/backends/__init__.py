"""Having the operating system enforce a sandbox. One module per back end, behind `Backend`."""
