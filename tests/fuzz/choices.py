"""The one source of randomness for the writers of programs and arguments."""

from hypothesis import strategies as st


class Choices:
    """Every choice is a Hypothesis draw, and the first option is the simplest, so that examples shrink."""

    def __init__(self, draw):
        self.draw = draw

    def number(self, low, high):
        return self.draw(st.integers(low, high))

    def one_of(self, *options):
        """An option that is a function is called, so that only the chosen one makes choices of its own."""
        option = options[self.number(0, len(options) - 1)]
        return option() if callable(option) else option

    def weighted(self, *pairs):
        return self.one_of(*(option for weight, option in pairs for _ in range(weight)))

    def one_in(self, count):
        return self.number(1, count) == count
