from orkas_pkg.cli import main

main()
