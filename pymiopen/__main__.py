from pymiopen.cli import main

main(prog_name="pymiopen")
