"""Run every benchmark, or those named: `python -m benchmarks [NAME...]`."""

import sys
from importlib import import_module
from pathlib import Path

names = sorted(
    file.stem.removeprefix("bench_") for file in Path(__file__).parent.glob("bench_*.py")
)
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(names)}")
for name in sys.argv[1:] or names:
    print(f"\n## {name}\n", flush=True)
    import_module(f"benchmarks.bench_{name}").main()
