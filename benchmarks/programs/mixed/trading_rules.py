"""A back-test with a named strategy, a list of trades, and a state that is a string."""
from typing import NamedTuple
import numpy as np

class Trade(NamedTuple):
    day: int
    side: str
    price: float

def signal(prices, day, rule):
    if rule == "momentum":
        return prices[day] - prices[day - 20]
    return prices[day - 20 : day].mean() - prices[day]

def trading_rules(prices, rules):
    results = {}
    for rule in rules:
        state, cash, trades = "out", 0.0, []
        for day in range(20, len(prices)):
            value = signal(prices, day, rule)
            if state == "out" and value > 2:
                state, cash = "in", cash - prices[day]
                trades.append(Trade(day, "buy", prices[day]))
            elif state == "in" and value < -2:
                state, cash = "out", cash + prices[day]
                trades.append(Trade(day, "sell", prices[day]))
        results[rule] = round(cash, 6), len(trades), trades[-1]
    return results

# --- calls
def calls():
    yield trading_rules, (500 + np.cumsum(np.random.default_rng(0).normal(size=20_000)), ["momentum", "reversion"])
