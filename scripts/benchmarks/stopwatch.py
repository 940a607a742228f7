"""Run a command, then print its CPU time, wall time, peak memory and exit status after its own output.

This is a process of its own because a child's peak memory starts at its parent's.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:])
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"\n{used.ru_utime + used.ru_stime} {seconds} {used.ru_maxrss * unit} {status}")
