"""The calling convention of a region: everything passes in and out through its *frame*, an array of 64-bit words.

A region returns a status: 0 when it is done, a positive number for the checkpoint at which it deoptimises, or a
negative number for the node at which Python raised (an interrupt, or no memory).
"""

# The words that every frame starts with. `ERROR` is three words: an exception's class, value and traceback.
STATUS, HEAP, ERROR, LAUNCHER, POOL, ALLOCATOR, PLAN, FLAG_READER = 0, 1, 2, 5, 6, 7, 8, 9
NEXT_FREE, FREE_END, STOPPED, IS_STALE, NEW_FLAGS, ALL_FLAGS, WORK = range(10, 17)
FREE_PAGES, FREE_COUNT, PAGE_WORDS = 17, 18, 1 << 11
"""The stack of the heap's free pages, its height, and the size of a page."""
KEEPER, KEPT, HEAP_CREDIT, FIRST_INPUT = range(19, 23)
"""`entry.keep`, the dict to which it adds arrays, and how many more bytes may be allocated before a collection."""

CHECK_FAILED, RAISED = 1, 2
"""The values of `STOPPED`: why the kernels of a call must stop."""

DATA, CAPACITY, ARRAY, SITE, BUFFER_WORDS = range(5)
"""The words of a buffer. `CAPACITY` is one more than its number of elements, so that 0 means an empty buffer. `ARRAY`
is the `ndarray` that holds the memory, and `SITE` describes the allocation that last used it."""

MAKE_ROOM, COLLECT, SYNCHRONISE = -1, -2, -3
"""What native code may ask of the Python half of its heap. Any other request is for a GPU."""
