"""Usage: accelerate launch train.py --config ko2en.yaml [--section.key=value ...]"""

import sys

from graftmt.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    raise SystemExit(main())
