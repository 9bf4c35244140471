"""`python -m cytepool`."""

from cytepool.cli import main

if __name__ == "__main__":
    main()
