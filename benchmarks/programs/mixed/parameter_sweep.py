"""An epidemic model over a grid of settings, with a row of results for each."""
import itertools
from dataclasses import dataclass

@dataclass
class Settings:
    contact: float
    recovery: float
    label: str = "base"

def simulate(settings, days, dt=0.05):
    s, i, peak, day = 0.999, 0.001, 0.0, 0.0
    for step in range(int(days / dt)):
        new = settings.contact * s * i * dt
        s, i = s - new, i + new - settings.recovery * i * dt
        if i > peak:
            peak, day = i, step * dt
    return peak, day

def parameter_sweep(contacts, recoveries):
    rows = []
    for contact, recovery in itertools.product(contacts, recoveries):
        settings = Settings(contact, recovery, f"c={contact} r={recovery}")
        peak, day = simulate(settings, 200)
        rows.append({"label": settings.label, "peak": peak, "day": day})
    return sorted(rows, key=lambda row: row["peak"])

# --- calls
def calls():
    yield parameter_sweep, ([0.2 + 0.05 * k for k in range(10)], [0.05 + 0.02 * k for k in range(8)])
