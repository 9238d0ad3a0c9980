"""An iterative FFT of many signals: complex arithmetic, reshapes and concatenation."""
import numpy as np

def fft_radix2(signals):
    count, n = signals.shape
    x = signals.reshape(count, 1, n).astype(np.complex128)
    while x.shape[1] < n:
        size, half = x.shape[1], x.shape[2] // 2
        even, odd = x[:, :, :half], x[:, :, half:]
        twiddled = np.exp(-1j * np.pi * np.arange(size) / size)[:, None] * odd
        x = np.concatenate((even + twiddled, even - twiddled), axis=1)
    return x.reshape(count, n)

# --- calls
def calls():
    yield fft_radix2, (np.random.default_rng(0).normal(size=(128, 2048)),)
