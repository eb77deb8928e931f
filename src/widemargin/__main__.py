"""`python -m widemargin` is the `widemargin` command."""

from widemargin.cli.main import main

main()
