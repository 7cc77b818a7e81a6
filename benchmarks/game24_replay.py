"""GPT-4's recorded Game of 24 proposals and scores, replayed through each strategy."""

import json
import sys
from pathlib import Path

from harness.game24 import replay

if __name__ == "__main__":
    data = json.loads(Path(sys.argv[1]).read_bytes())
    for name, width in [
        ("best_first", 2),
        ("beam", 2),
        ("beam", 5),
        ("depth_first", 1),
        ("mcts", 2),
    ]:
        solved, mean = replay(data, name, width)
        print(
            f"{name}, beam_width={width}: {solved}/{len(data['puzzles'])} solved, "
            f"{mean:.1f} calls a puzzle"
        )
