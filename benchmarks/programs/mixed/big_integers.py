"""Number theory, in which some integers are small and some are huge."""
from fractions import Fraction

def is_prime(n):
    d = 2
    while d * d <= n:
        if n % d == 0:
            return False
        d += 1
    return n > 1

def is_mersenne_prime(p):
    s, m = 4, 2**p - 1
    for _ in range(p - 2):
        s = (s * s - 2) % m
    return s == 0

def big_integers(limit):
    primes = [n for n in range(limit) if is_prime(n)]
    exponents = [p for p in primes[1:100] if is_mersenne_prime(p)]
    return len(primes), exponents, str(sum(Fraction(1, p) for p in primes[:40]))

# --- calls
def calls():
    yield big_integers, (40_000,)
