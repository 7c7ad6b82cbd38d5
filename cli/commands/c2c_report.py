"""`structprof c2c report`"""

import argparse
import os

from structprof.c2c.profile.files import is_profile, read_profile, to_json, write_profile
from structprof.c2c.profile.model import Profile
from structprof.cli import reporting
from structprof.cli.terminal import wants_color
from structprof.cli.views.report.text import Report
from structprof.errors import StructprofError

EXAMPLES = """\
examples:
  structprof c2c report                      # the findings in perf.data
  structprof c2c report -o hot.json          # and save the profile
  structprof c2c report -i hot.json          # needs neither the recording nor the binaries
  structprof c2c report --binary ./server    # where the binary has moved
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reporting.add_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="also save the profile, as JSON")
    add("--show-all", action="store_true", help="every finding, field and reason")
    add("--color", choices=("auto", "always", "never"), default="auto")


def run(args: argparse.Namespace) -> int:
    if args.output is not None:
        _check_output(args.output)
    profile = _profile(args)
    if args.output is not None:
        write_profile(profile, args.output)
    if args.format == "json":
        print(to_json(profile), end="")
    else:
        report = Report(profile, color=wants_color(args.color), show_all=args.show_all)
        reporting.print_lines(report.lines())
    return 0


def _check_output(path: str) -> None:
    """`-o` names the recording in `c2c record`, so it is easily given one here too."""
    if os.path.isfile(path) and os.path.getsize(path) and not is_profile(path):
        raise StructprofError(
            f"{path} exists and is no profile, so it is not replaced; "
            "choose another -o, or use -i to read a recording"
        )


def _profile(args: argparse.Namespace) -> Profile:
    if is_profile(args.input):
        if args.where is not None:
            raise StructprofError(
                f"--where needs samples, and {args.input} is a profile; give -i the recording"
            )
        return read_profile(args.input)
    from structprof.c2c.analysis import analyse

    with reporting.selection(args) as chosen:
        return analyse(chosen.resolver)
