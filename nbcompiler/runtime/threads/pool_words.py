"""The words through which a pool's threads agree. Those that different threads write are a cache line apart."""

LINE = 16
THREADS, FRAME, KERNEL, CHUNK, WORK, ARGUMENTS, OPEN, SHARERS, TAKEN, LIMIT = range(10)
BUSY, ACTIVE, TICKETS, SHARES = LINE, 2 * LINE, 3 * LINE, 4 * LINE
NEXT, END, STATE, LOCK = range(4)  # within a thread's share
WAITING, INVITED, ASLEEP = range(3)  # a thread's states

WORTH_A_THREAD = 1 << 15
"""The least work, in the units of `analysis.costs`, for each thread that shares a kernel: some five microseconds."""
WORTH_THREADS = 2 * WORTH_A_THREAD
