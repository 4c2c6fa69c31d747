"""The time and the memory of one long call."""

TIMED = """
import time
start = time.perf_counter(), time.process_time()
{work}
wall, processor = time.perf_counter() - start[0], time.process_time() - start[1]
open({log!r}, "w").write(f"{{wall}} {{processor}} {{status('VmHWM')}}")
"""


def spent(peak_memory, setup, work, folder):
    """The peak bytes of a fresh process during ``work``, and a text with its times too."""
    added = peak_memory(setup, TIMED.format(work=work, log=str(folder / "log")))
    wall, processor, peak = map(float, (folder / "log").read_text().split())
    times = f"{wall:.0f} s ({processor:.0f} s of processor time)"
    return peak, f"{times}, adding {added / 1e9:.2f} GB to make a process of {peak / 1e9:.2f} GB"
