"""What each subcommand does once `cli.py` has read its flags: it calls the package, prints, and sets the exit status.

`--help` imports `exits` alone, so that one must not import NumPy.
"""
