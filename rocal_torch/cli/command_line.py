"""Parses the command line, runs the subcommand and turns its outcome into an exit status."""

import argparse
import ast
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from ..errors import ArgumentError, Error
from .check import check
from .doctor import doctor
from .format_detection import detect_format
from .formats import FORMATS, DatasetSpec
from .preview import MAX_SAMPLES, preview
from .run import USAGE, run
from .terminal import plain_warnings, print_notice, printable

_EXIT_FAILURE, _EXIT_USAGE, _EXIT_SIGNAL_BASE = 1, 2, 128
# These values are never parsed as Python literals, because a folder may be called 2017.
_TEXT_KEYWORDS = ("root", "prefix", "pattern")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status. `arguments` defaults to `sys.argv[1:]`."""
    try:
        with plain_warnings():
            try:
                return 0 if _run(arguments) else _EXIT_FAILURE
            except Error as error:
                print_notice(f"error: {error}")
                return _EXIT_USAGE if isinstance(error, ArgumentError) else _EXIT_FAILURE
            except KeyboardInterrupt:
                print_notice("interrupted")
                return _EXIT_SIGNAL_BASE + signal.SIGINT
    except BrokenPipeError:
        # Python flushes these streams at exit, which would fail again.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return _EXIT_SIGNAL_BASE + signal.SIGPIPE


def _run(arguments: Sequence[str] | None) -> bool:
    """Runs the subcommand and returns whether it succeeded."""
    parser = _build_parser()
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["run"] and words[1:2] not in (["-h"], ["--help"]):
        run(words[1:])  # argparse would drop a "--" among the script's arguments
    args, leftover = parser.parse_known_args(words)
    if unknown := [word for word in leftover if word.startswith("-") or args.command == "doctor"]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if args.command == "doctor":
        return doctor()
    # argparse does not collect keywords that follow an option, so they are in `leftover`.
    keywords = dict(map(_parse_keyword, args.keywords + leftover))
    path = os.path.expanduser(args.path)
    source = DatasetSpec(path, args.format or detect_format(path), keywords)
    if args.command == "check":
        return check(source)
    preview(source, args.output, args.samples, args.seed, args.transform)
    return True


def _parse_keyword(word: str) -> tuple[str, Any]:
    """Parses NAME=VALUE. The value is a Python literal if possible, and otherwise a string."""
    name, equals, text = word.partition("=")
    if not equals or not name.isidentifier():
        raise ArgumentError(
            f"After the path, expected a keyword such as root=images, but got {word}. "
            "Give only one path, and put a pattern in quotes."
        )
    if name not in _TEXT_KEYWORDS:
        with suppress(ValueError, SyntaxError, TypeError):
            return name, ast.literal_eval(text)
    return name, text


class _Parser(argparse.ArgumentParser):
    """An argument parser that escapes control characters in its error messages."""

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "rocal-torch",
        description="Checks a machine or a dataset, or runs a script with our loader.",
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    command("doctor", "show versions and devices, and test every kernel")
    commands.add_parser(
        "run",
        help="run a script whose torch DataLoaders become rocal_torch's",
        usage=USAGE,
        description="Runs a script or a module as python does, with rocal_torch.install() in "
        "effect. All the arguments after its name go to it.",
    )
    check_parser = command("check", "decode a whole dataset and list its bad records")
    preview_parser = command("preview", "save a picture of an augmented batch")
    for subparser in (check_parser, preview_parser):
        subparser.add_argument("path", metavar="PATH", help="a folder, a file or a quoted pattern")
        subparser.add_argument(
            "keywords",
            nargs="*",
            default=[],
            metavar="KEYWORD=VALUE",
            help="arguments for the dataset class, such as root=images or detection=True",
        )
        subparser.add_argument(
            "--format",
            choices=FORMATS,
            metavar="FORMAT",
            help=f"overrides the detected format; one of {', '.join(FORMATS)}",
        )
    add = preview_parser.add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="the image file to write (default: preview.png, or the next unused name)",
    )
    add(
        "-n",
        "--samples",
        type=int,
        default=12,
        help=f"the number of samples, at most {MAX_SAMPLES} (default: 12)",
    )
    add(
        "--seed",
        type=int,
        default=0,
        help="the seed for sampling and for the transforms (default: 0)",
    )
    add(
        "--transform",
        metavar="PYTHON",
        help='comma-separated transforms, such as "RandomRotation(30), RandAugment()"',
    )
    return parser
