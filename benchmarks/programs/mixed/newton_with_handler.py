"""Newton's method from many starts, with a handler for those that fail."""
import math

def newton(f, slope, x):
    for _ in range(50):
        step = f(x) / slope(x)
        x -= step
        if abs(step) < 1e-12:
            return x
    raise ArithmeticError("no convergence")

def newton_with_handler(count):
    roots, failures = {}, 0
    for k in range(count):
        try:
            root = newton(lambda x: math.sin(x) - x / 5, lambda x: math.cos(x) - 0.2, k * 12 / count - 6)
        except (ArithmeticError, ValueError):
            failures += 1
        else:
            roots[round(root, 6)] = roots.get(round(root, 6), 0) + 1
    return roots, failures

# --- calls
def calls():
    yield newton_with_handler, (8000,)
