"""One gate applied to each qubit of a state vector."""
import numpy as np

def layer(state, gate, qubits):
    for q in range(qubits):
        s = state.reshape(-1, 2, 2**q)
        low, high = s[:, 0].copy(), s[:, 1].copy()
        s[:, 0] = gate[0, 0] * low + gate[0, 1] * high
        s[:, 1] = gate[1, 0] * low + gate[1, 1] * high
    return state

# --- calls
def calls():
    rng = np.random.default_rng(0)
    for n in [14, 21]:
        yield layer, (rng.random(2**n) + 1j * rng.random(2**n), np.array([[0.6, 0.8j], [0.8j, 0.6]]), n)
