from freeride.cli import main

main()
