"""Strings. One that can be packed into its reference always is, so two short ones are equal only if those are."""

from __future__ import annotations

from nbcompiler.abi.heap_layout import (
    BLOCK,
    BLOCK_WORDS,
    CHARACTERS,
    END,
    LENGTH,
    LENGTH_BITS,
    LIMIT,
    SHORT,
    STRING_WORDS,
)
from nbcompiler.abi.routines.kit import Heap, new_words

ASCII, LATIN, NOT_ASCII = 0x80, 0x100, 0
"""A routine that knows only ASCII gives the last for any other string. No string has that reference."""
DIGIT, UPPER, LOWER, SPACE, OTHER = 1, 2, 4, 8, 16
"""The classes of ASCII characters."""
ZERO, MINUS, TO_LOWER_CASE = ord("0"), ord("-"), ord("a") - ord("A")


def length_of(heap: Heap, text: int) -> int:
    return int(~text & SHORT if text < 0 else heap[text + LENGTH])


def code_at(heap: Heap, text: int, position: int) -> int:
    return int(~text >> 8 * position + LENGTH_BITS & 0xFF if text < 0 else heap[heap[text + CHARACTERS] + position])


def are_equal(heap: Heap, left: int, right: int) -> bool:
    if left == right or left < 0 or right < 0 or heap[left + LENGTH] != heap[right + LENGTH]:
        return left == right
    for k in range(heap[left + LENGTH]):
        if heap[heap[left + CHARACTERS] + k] != heap[heap[right + CHARACTERS] + k]:
            return False
    return True


def difference(heap: Heap, left: int, right: int) -> int:
    """Negative if `left` comes first, and 0 if the two are equal."""
    for k in range(min(length_of(heap, left), length_of(heap, right))):
        gap = code_at(heap, left, k) - code_at(heap, right, k)
        if gap != 0:
            return gap
    return length_of(heap, left) - length_of(heap, right)


def new_block(heap: Heap, room: int) -> int:
    block = new_words(heap, BLOCK_WORDS + room)
    heap[block + END], heap[block + LIMIT] = block + BLOCK_WORDS, block + BLOCK_WORDS + room
    return block


def put(heap: Heap, block: int, code: int) -> None:
    heap[heap[block + END]] = code
    heap[block + END] += 1


def _extend(heap: Heap, block: int, text: int, start: int, stop: int) -> None:
    end = heap[block + END]
    for k in range(start, stop):
        heap[end + k - start] = code_at(heap, text, k)
    heap[block + END] = end + stop - start


def _packed_from(heap: Heap, first: int, count: int) -> int:
    """The reference of the string of some characters in the heap if it is short, or else 0."""
    if count > SHORT:
        return 0
    bits, codes = count, 0
    for k in range(SHORT):
        code = heap[first + k] if k < count else 0
        bits, codes = bits | (code & 0xFF) << 8 * k + LENGTH_BITS, codes | code
    return ~bits if codes < LATIN else 0


def string_in(heap: Heap, block: int, first: int, count: int) -> int:
    """The string of some of a block's characters."""
    short = _packed_from(heap, first, count)
    if short != 0:
        return short
    text = new_words(heap, STRING_WORDS)
    heap[text + LENGTH], heap[text + CHARACTERS], heap[text + BLOCK] = count, first, block
    return text


def whole(heap: Heap, block: int) -> int:
    return string_in(heap, block, block + BLOCK_WORDS, heap[block + END] - block - BLOCK_WORDS)


def wide_character(heap: Heap, code: int) -> int:
    block = new_block(heap, 1)
    put(heap, block, code)
    return whole(heap, block)


def short_concatenation(heap: Heap, left: int, right: int) -> int:
    """This and the other `short` routines allocate nothing, and give 0 if they would have to."""
    first, second = ~left & SHORT, ~right & SHORT
    if left >= 0 or right >= 0 or first + second > SHORT:
        return 0
    return ~(~left + second | ~right >> LENGTH_BITS << 8 * first + LENGTH_BITS)


def concatenated(heap: Heap, left: int, right: int) -> int:
    """`text += more` in a loop takes linear time in all, as it does in CPython."""
    first, second = length_of(heap, left), length_of(heap, right)
    block = heap[left + BLOCK] if left > 0 else 0
    is_last = left > 0 and heap[left + CHARACTERS] + first == heap[block + END]
    if not is_last or heap[block + END] + second > heap[block + LIMIT]:
        block = new_block(heap, 2 * first + second)
        _extend(heap, block, left, 0, first)
    _extend(heap, block, right, 0, second)
    return string_in(heap, block, heap[block + END] - first - second, first + second)


def repeated(heap: Heap, text: int, times: int) -> int:
    block = new_block(heap, length_of(heap, text) * times)
    for _ in range(times if length_of(heap, text) > 0 else 0):
        _extend(heap, block, text, 0, length_of(heap, text))
    return whole(heap, block)


def short_substring(heap: Heap, text: int, start: int, count: int) -> int:
    if text < 0:
        return ~((~text >> 8 * start + LENGTH_BITS & (1 << 8 * count) - 1) << LENGTH_BITS | count)
    return _packed_from(heap, heap[text + CHARACTERS] + start, count)


def substring(heap: Heap, text: int, start: int, count: int) -> int:
    if text < 0:
        return short_substring(heap, text, start, count)
    return string_in(heap, heap[text + BLOCK], heap[text + CHARACTERS] + start, count)


def strided(heap: Heap, text: int, start: int, step: int, count: int) -> int:
    if text < 0:
        bits = count
        for k in range(count):
            bits |= code_at(heap, text, start + k * step) << 8 * k + LENGTH_BITS
        return ~bits
    block = new_block(heap, count)
    for k in range(count):
        put(heap, block, code_at(heap, text, start + k * step))
    return whole(heap, block)


def occurs_at(heap: Heap, text: int, part: int, start: int) -> bool:
    if start < 0 or start + length_of(heap, part) > length_of(heap, text):
        return False
    for k in range(length_of(heap, part)):
        if code_at(heap, text, start + k) != code_at(heap, part, k):
            return False
    return True


def find(heap: Heap, text: int, part: int, start: int, stop: int) -> int:
    for position in range(start, stop - length_of(heap, part) + 1):
        if occurs_at(heap, text, part, position):
            return position
    return -1


def find_last(heap: Heap, text: int, part: int, start: int, stop: int) -> int:
    last = stop - length_of(heap, part)
    for back in range(last - start + 1):
        if occurs_at(heap, text, part, last - back):
            return last - back
    return -1


def count_of(heap: Heap, text: int, part: int, start: int, stop: int) -> int:
    count, position = 0, find(heap, text, part, start, stop)
    while position >= 0:
        count, position = count + 1, find(heap, text, part, position + max(length_of(heap, part), 1), stop)
    return count


def replaced(heap: Heap, text: int, old: int, new: int, count: int) -> int:
    """`old` is not empty, and occurs at least `count` times."""
    if count == 0:
        return text
    block, done = new_block(heap, length_of(heap, text) + count * (length_of(heap, new) - length_of(heap, old))), 0
    for _ in range(count):
        position = find(heap, text, old, done, length_of(heap, text))
        _extend(heap, block, text, done, position)
        _extend(heap, block, new, 0, length_of(heap, new))
        done = position + length_of(heap, old)
    _extend(heap, block, text, done, length_of(heap, text))
    return whole(heap, block)


def _is_among(heap: Heap, code: int, characters: int) -> bool:
    """With 0 for the characters, whether it is white space."""
    if characters == 0:
        return _is_space(code)
    for k in range(length_of(heap, characters)):
        if code_at(heap, characters, k) == code:
            return True
    return False


def _is_space(code: int) -> bool:
    if code < ASCII:
        return 0x9 <= code <= 0xD or 0x1C <= code <= 0x20
    if 0x2000 <= code <= 0x2029:
        return code <= 0x200A or code >= 0x2028
    return code in (0x85, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000)


def end_of_run(heap: Heap, text: int, start: int, is_space: int) -> int:
    """Where a run of white space, or of anything else, ends."""
    for position in range(start, length_of(heap, text)):
        if _is_space(code_at(heap, text, position)) != (is_space != 0):
            return position
    return length_of(heap, text)


def stripped(heap: Heap, text: int, characters: int, on_left: int, on_right: int) -> int:
    start, stop = 0, length_of(heap, text)
    while on_left != 0 and start < stop and _is_among(heap, code_at(heap, text, start), characters):
        start += 1
    while on_right != 0 and start < stop and _is_among(heap, code_at(heap, text, stop - 1), characters):
        stop -= 1
    return substring(heap, text, start, stop - start)


def _class_of(code: int) -> int:
    if 0x30 <= code <= 0x39:
        return DIGIT
    if 0x61 <= code | TO_LOWER_CASE <= 0x7A:
        return LOWER if code & TO_LOWER_CASE != 0 else UPPER
    return SPACE if _is_space(code) else OTHER


def classes_in(heap: Heap, text: int) -> int:
    """A bit for each class of character that a string holds. The empty string counts as not ASCII."""
    classes = 0
    for k in range(length_of(heap, text)):
        if code_at(heap, text, k) >= ASCII:
            return NOT_ASCII
        classes |= _class_of(code_at(heap, text, k))
    return classes


def with_case_swapped(heap: Heap, text: int, of_class: int) -> int:
    classes = classes_in(heap, text)
    if classes & of_class == 0:
        return NOT_ASCII if classes == NOT_ASCII else text
    block = new_block(heap, length_of(heap, text))
    for k in range(length_of(heap, text)):
        code = code_at(heap, text, k)
        put(heap, block, code ^ TO_LOWER_CASE if _class_of(code) == of_class else code)
    return whole(heap, block)


def decimal(heap: Heap, number: int) -> int:
    block = new_block(heap, 20)
    first = end = heap[block + LIMIT]
    rest = number
    while first == end or rest != 0:
        digit = rest % (-10 if number < 0 else 10)
        first, rest = first - 1, (rest - digit) // 10
        heap[first] = ZERO + abs(digit)
    if number < 0:
        first -= 1
        heap[first] = MINUS
    return string_in(heap, block, first, end - first)


def natural_number(heap: Heap, text: int) -> int:
    """-1 unless a string is up to 18 ASCII digits."""
    if length_of(heap, text) > 18 or classes_in(heap, text) != DIGIT:
        return -1
    number = 0
    for k in range(length_of(heap, text)):
        number = 10 * number + code_at(heap, text, k) - ZERO
    return number
