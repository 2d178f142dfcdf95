"""`python -m kirocord`."""

from kirocord.cli.main import main

main()
