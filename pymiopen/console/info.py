"""`pymiopen info`."""

import json

import click

from pymiopen.console.exits import FAILED, fail
from pymiopen.driver.info import info, info_text
from pymiopen.driver.stdout import native_stdout_diverted


def run_info(as_json: bool, check: bool) -> None:
    with native_stdout_diverted():
        report = info(check)
    click.echo(json.dumps(report) if as_json else info_text(report))
    if failed := [name for name, entry in report["backends"].items() if entry.get("failures")]:
        fail(f"the self-test failed on {', '.join(failed)}", FAILED)
