import subprocess
import sys

UNREHEARSED = """
import sys
from flowwarden.live.rehearsal import rehearse

rehearse()
print(*sorted(
    name
    for module in list(sys.modules.values()) if module.__name__.startswith("flowwarden.")
    for name, kernel in vars(module).items()
    if "nogil" in getattr(kernel, "targetoptions", {}) and not kernel.signatures
))
"""


def test_no_kernel_is_left_to_compile_while_traffic_waits():
    done = subprocess.run([sys.executable, "-c", UNREHEARSED], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, []), done.stderr
