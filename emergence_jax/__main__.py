"""`python -m emergence_jax` is the `emergence` command."""

from emergence_jax.cli import main

raise SystemExit(main())
