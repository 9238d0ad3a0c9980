"""The words through which a pool's threads agree. Those that different threads write are a cache line apart."""

LINE = 16
THREADS, FRAME, KERNEL, CHUNK, ARGUMENTS, OPEN, EPOCH, SHARERS, TAKEN = range(9)
BUSY, ACTIVE, SHARES = LINE, 2 * LINE, 3 * LINE
NEXT, END, ASLEEP, LOCK = range(4)  # within a thread's share

WORTH_THREADS = 1 << 16
"""The least work, in the units of `analysis.costs`, that is spread: some ten microseconds."""
