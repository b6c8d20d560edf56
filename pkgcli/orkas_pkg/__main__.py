from orkas_pkg.cli.main import main

main()
