"""The words through which marked code, the sampler's thread and Python agree."""

# A region's *board*, which its plan points to. Its counters follow these words.
CODE, SAMPLER, MARK, FIRST_COUNTER = range(4)

# The sampler's own words. `BOARD` is that of the region in which the watched thread now is, or 0, and `LEFT` is
# that of the region which it last left.
THREAD, BOARD, LEFT, ENTRIES, IS_RECORDING, COUNT, SAMPLES, LOCK, CLOCK, PIPE_IN, PIPE_OUT, OUTERMOST = range(12)
# Where the interpreter keeps things. These are the fields of `stacks.Layout`.
HOLDER, HOP, CODE_AT, CALLER_AT, INSTRUCTION_AT, SAMPLER_WORDS = range(12, 18)

FRAME_WORDS = 12
"""So much of the head of an interpreter's frame holds all that is read of it."""

# One sample. The frames are innermost first, and each is the address of its code and that of its instruction.
NANOSECONDS, SAMPLED_BOARD, SAMPLED_MARK, SAMPLED_LEFT, DEPTH, FRAMES = range(6)
DEEPEST = 96
SAMPLE_WORDS = FRAMES + 2 * DEEPEST

SHORTEST_PERIOD, DETAIL, MOST_SAMPLES = 1_000_000, 1000, 1 << 14
"""In nanoseconds. With no core to spare, a sample costs the watched thread some 30 µs, which sets the shortest period.
A period is at least `1 / DETAIL` of the time so far, so the samples last for over a week."""
