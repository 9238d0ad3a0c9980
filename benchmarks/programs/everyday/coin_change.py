"""Counting the ways to pay, by a recursion with functools.cache."""
from functools import cache

def coin_change(coins, total):
    @cache
    def ways(left, kinds):
        if left == 0:
            return 1
        if left < 0 or kinds == 0:
            return 0
        return (ways(left - coins[kinds - 1], kinds) + ways(left, kinds - 1)) % 1_000_003

    return [ways(amount, len(coins)) for amount in range(total)][-1]

# --- calls
def calls():
    yield coin_change, ([1, 2, 5, 10, 20, 50, 100, 200], 20_000)
