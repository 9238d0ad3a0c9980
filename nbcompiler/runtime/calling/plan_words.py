"""The layout of a plan, which `plan.py` writes and `entry.py` reads."""

# The words that a plan starts with. Those from `INPUTS` on say where its tables are.
BODY, BOX, BOX_OUTPUTS, RELEASE, NUMPY, REGION, TEMPLATE, FALSE, TRUE, HANDLER, DEFAULT_HANDLER = range(11)
ENTRIES, WANTED_FLAGS, LEAST_WORK, CREDIT, KEEPS_GIL, BOARD = range(11, 17)
SIZE, EXCHANGE, OUTPUT_COUNT, BUFFER_COUNT, PAIR_WORDS, INPUTS, OUTPUTS, SITES, BUFFERS, PAIRS = range(17, 27)
MOST_CREDIT = 1 << 16
"""Each call adds its work, less `LEAST_WORK`, to `CREDIT`. Python is told when that falls below 0."""
KIND, DTYPE, ITEM_SIZE, IN_C_ORDER, IS_COMPLEX, OUTPUT_WORDS = range(6)
"""The words that describe one output."""
SITE_DTYPE, SITE_ITEM_SIZE, IS_ZEROED, IS_ON_DEVICE, LOOP, SITE_WORDS = range(6)
"""The words that describe one allocation."""
BOOL, SIGNED, UNSIGNED, FLOAT = range(-4, 0)
"""The kinds of slot. That of an array is its rank."""
GIVEN, UNSEEN, SEEN = range(3)
"""Where an array's memory is from: the caller; or this call, and then whether anything else may point into it."""
