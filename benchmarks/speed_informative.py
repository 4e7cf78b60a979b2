"""The time to arrange 10,000 specimens in informative pools, and its ratio to sorted ones."""

import time

import numpy as np

import poolboost as pb

risk = np.random.default_rng(0).beta(0.5, 10, 10_000)


def seconds(protocol):
    times = []
    for _ in range(3):
        start = time.process_time()
        pb.assign(len(risk), protocol, risk=risk, sensitivity=0.95, specificity=0.98)
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    baseline = seconds("dorfman:5")
    for protocol in (
        "informative",
        "informative:100",
        "informative+stages:3",
        "informative:50+stages:3",
    ):
        taken = seconds(protocol)
        print(f"{protocol:25} {taken:.2f} CPU seconds, {taken / baseline:.0f} times dorfman:5")
