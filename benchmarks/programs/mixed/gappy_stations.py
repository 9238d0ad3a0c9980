"""Statistics of weather stations whose records have gaps, and one that has no data at all."""
import numpy as np

def longest_run(flags):
    best = run = 0
    for flag in flags:
        run = run + 1 if flag else 0
        best = max(best, run)
    return best

def gappy_stations(records):
    summary = {}
    for name, values in records.items():
        valid = values[~np.isnan(values)]
        if len(valid) == 0:
            print(name, "has no data")
            summary[name] = (np.nan, 0)
            continue
        anomaly = (values - valid.mean()) / valid.std()
        summary[name] = (np.log(valid.max() / valid.min()), longest_run(anomaly > 1))
    return summary

# --- calls
def calls():
    rng = np.random.default_rng(0)
    shares = [0.05] * 59 + [1.0]
    yield gappy_stations, ({f"s{k}": np.where(rng.random(7000) < share, np.nan, rng.gamma(5, 2, 7000)) for k, share in enumerate(shares)},)
