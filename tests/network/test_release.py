import gc
import subprocess
import sys
from pathlib import Path

import flowwarden

CAPTURE = Path(flowwarden.__file__).parent / "data" / "demo" / "attacked.pcap.zst"


def left_for_the_collector(command):
    command(CAPTURE)  # Importing and compiling leave cycles of their own.
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    command(CAPTURE)
    gc.collect()
    gc.set_debug(0)
    return {type(each) for each in gc.garbage if type(each).__module__.startswith("flowwarden.")}


def test_a_finished_run_leaves_no_tables_for_the_collector():
    """A drill makes hundreds of judges, and too few objects for the collector to come."""
    # The collector is the whole process's, so here it would also find what other tests let go.
    done = subprocess.run([sys.executable, "-P", __file__], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["set()", "set()"], done.stderr


if __name__ == "__main__":
    print(left_for_the_collector(flowwarden.scan))
    print(left_for_the_collector(flowwarden.learn))
