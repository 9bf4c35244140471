"""Measure the recorded differences again, and write the pages of conventions and differences."""

import argparse

from rparity.knowledge import upkeep

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m rparity.knowledge", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="names or patterns; by default all")
    parser.add_argument("--record", action="store_true", help="first run them on the pinned R")
    parser.add_argument("--newest", action="store_true", help="first probe the R at hand, as the newest")
    options = parser.parse_args()
    if options.record:
        upkeep.record(options.names)
    if options.newest:
        upkeep.record_newest(options.names)
    upkeep.write_pages(options.names)
