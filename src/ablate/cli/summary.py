"""`ablate summary`."""

from ablate.cli import sweep
from ablate.cli.arguments import parser_for


def main(arguments: list[str]) -> None:
    parser = parser_for("summary")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as in a sweep")
    overrides = parser.parse_args(arguments).overrides
    # The experiment `layers` does the work, unless one that describes models is named.
    if any(each.startswith("experiment=") for each in overrides):
        sweep.main([*overrides, "++experiment.kind=layers"])
    else:
        sweep.main(["experiment=layers", *overrides])
