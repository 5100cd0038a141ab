"""`python -m tracelint`."""

from tracelint.cli import main

if __name__ == "__main__":
    main()
