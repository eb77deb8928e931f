"""wm-svm-scale: scale each feature of a data file to a range."""

import math
import sys

from widemargin.cli.libsvm.command import Refusal, blaming, parse_options, run_process, warn
from widemargin.runtime.atomic import refuse_overwriting

USAGE = """\
Usage: wm-svm-scale [options] data_filename
Writes the scaled rows to standard output.
options:
-l lower : what each feature's minimum becomes (default -1)
-u upper : what each feature's maximum becomes (default +1)
-y y_lower y_upper : scale the targets too, to these limits
-s save_filename : write the ranges to this file
-r restore_filename : take the ranges and limits from this file
"""
DEFAULTS = {"l": -1.0, "u": 1.0, "y": (), "s": "", "r": ""}


def scale(arguments: list[str]) -> None:
    options, (path,) = parse_options(arguments, DEFAULTS, files=range(1, 2))
    for low, high in filter(None, [(options["l"], options["u"]), options["y"]]):
        if not -math.inf < low < high < math.inf:
            raise Refusal("inconsistent lower/upper specification")
    if options["r"] and options["s"]:
        raise Refusal("cannot use -r and -s simultaneously")
    refuse_overwriting(options["s"], path)

    from dataclasses import replace

    from widemargin.formats.libsvm_data import format_rows, read_libsvm
    from widemargin.formats.libsvm_ranges import Interval, Ranges, read_ranges, write_ranges

    with blaming("can't open file", path):
        rows, targets = read_libsvm(path)
    target_limits = Interval(*options["y"]) if options["y"] else None
    ranges = Ranges.measure(rows, targets, Interval(options["l"], options["u"]), target_limits)
    if options["r"]:
        with blaming("can't open file", options["r"]):
            saved = read_ranges(options["r"])
        if unseen := sorted(set(ranges.features.tolist()) - set(saved.features.tolist())):
            shown = ", ".join(map(str, unseen[:10])) + (
                f" and {len(unseen) - 10} more" if unseen[10:] else ""
            )
            warn(f"feature index {shown} of {path} is not in {options['r']}. It is scaled to 0.")
        if saved.target_limits is None:
            saved = replace(saved, target_limits=ranges.target_limits, target_range=ranges.target_range)
        ranges = saved
    if options["s"]:
        with blaming("can't open file", options["s"]):
            write_ranges(ranges, options["s"])

    starts = [f"{target:.17g}" for target in ranges.scale_targets(targets).tolist()]
    done = entries = 0
    for block in ranges.scale(rows):
        sys.stdout.write("".join(format_rows(starts[done : done + block.shape[0]], block, "%g")))
        done, entries = done + block.shape[0], entries + block.nnz
    if entries > rows.nnz:
        warn(
            f"scaling raised the non-zeros from {rows.nnz} to {entries}. -l 0 keeps non-negative data sparse."
        )


def main() -> None:
    run_process(scale, USAGE)


if __name__ == "__main__":
    main()
