"""Usage: accelerate launch train.py --config ko2en.yaml [--section.key=value ...]"""

import sys

from graftmt.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
