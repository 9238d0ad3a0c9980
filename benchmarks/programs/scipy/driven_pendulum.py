"""solve_ivp with a closure and t_eval, for the resonance curve of a driven pendulum."""
import numpy as np
from scipy.integrate import solve_ivp

def amplitudes(frequencies):
    times, found = np.linspace(60, 80, 200), []
    for frequency in frequencies:
        def motion(t, state):
            angle, speed = state
            return np.array([speed, -0.3 * speed - np.sin(angle) + 0.2 * np.cos(frequency * t)])
        solution = solve_ivp(motion, (0, 80), [0.1, 0.0], t_eval=times, rtol=1e-8, atol=1e-10)
        found.append(np.abs(solution.y[0]).max())
    return np.array(found)

# --- calls
def calls():
    yield amplitudes, (np.linspace(0.5, 1.5, 6),)
