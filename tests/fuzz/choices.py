"""The one source of randomness for the writers of programs and arguments."""


class Choices:
    """Hypothesis seeds `random`. A draw for each choice would cost as much as compiling the program does."""

    def __init__(self, random):
        self.random = random

    def number(self, low, high):
        return self.random.randint(low, high)

    def one_of(self, *options):
        """An option that is a function is called, so that only the chosen one makes choices of its own."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def weighted(self, *pairs):
        return self.one_of(*(option for weight, option in pairs for _ in range(weight)))

    def one_in(self, count):
        return self.number(1, count) == count
