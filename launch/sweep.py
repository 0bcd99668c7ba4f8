"""`python launch/sweep.py …` is `emergence sweep …`."""

import sys

from emergence_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
