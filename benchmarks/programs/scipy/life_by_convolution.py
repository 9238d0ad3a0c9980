"""Conway's Life, with neighbours counted by signal.convolve2d."""
import numpy as np
from scipy.signal import convolve2d

def live(board, steps):
    around = np.ones((3, 3), int)
    for _ in range(steps):
        count = convolve2d(board, around, mode="same", boundary="wrap") - board
        board = ((count == 3) | ((board == 1) & (count == 2))).astype(int)
    return board

# --- calls
def calls():
    yield live, (np.random.default_rng(0).integers(0, 2, (100, 100)), 200)
