"""`python -P -m app`: how Nextbuy starts itself without the working directory on `sys.path`."""

from app.cli import main

main()
