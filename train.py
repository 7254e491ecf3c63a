"""The same program as the installed ``kinespike`` command."""

from kinespike.cli import main

if __name__ == "__main__":
    main()
