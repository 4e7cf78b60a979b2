"""Run the command as ``python -m poolboost``."""

from poolboost.cli.main import main

if __name__ == "__main__":
    main()
