"""Runs a pipeline's Python stage for `ferrule-compile`, as a program that reads and writes MLIR.

Its argument is a pipeline: the dialects, then the stage. The plugins to load follow.
"""

import json
import os
import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from ferrule import ir, load_plugin, pipeline

    for path in sys.argv[2:]:
        load_plugin(path)
    *declared, stage = map(pipeline._stage, json.loads(sys.argv[1])["stages"])
    # What the function prints must not end up in the module.
    with open(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        module = ir.parse(sys.stdin.buffer.read(), [each for each in declared if isinstance(each, ir.Dialect)])
        pipeline._apply(stage, module)
        output.write(module.text(locations=True))


if __name__ == "__main__":
    main()
