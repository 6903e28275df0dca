"""Next-page accuracy by `foretrail evaluate`, and by an independent scorer if one is given.

    python -m benchmarks.accuracy DATA [SCORER]

The scorer is run as `SCORER FILE MODEL...` and prints one JSON line a model.
"""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.event_sets import SETS, path_of


def output(*command):
    return subprocess.run([sys.executable, *command], check=True, stdout=subprocess.PIPE, text=True).stdout


def cell(name, score):
    violations = f" ({score['violations']} violations)" if "violations" in score else ""
    return f"{name} {100 * score['top1']:.2f} / {100 * score['top3']:.2f}{violations}"


if __name__ == "__main__":
    for name in SETS:
        path = path_of(Path(sys.argv[1]), name)
        models = json.loads(output("-m", "foretrail_services", "evaluate", path, "--json"))["models"]
        print(f"{name}, {models['ranker']['steps']} steps:", ", ".join(cell(*each) for each in models.items()))
        if len(sys.argv) > 2:
            scores = list(map(json.loads, output(sys.argv[2], path, "dynamic", "updm", "foretrail").splitlines()))
            print(f"  scorer, {scores[0]['steps']} steps:", ", ".join(cell(score["model"], score) for score in scores))
