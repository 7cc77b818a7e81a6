"""How time and SQLite checkpoint size grow with a run's length."""

from harness.growth import RUNS, measure

if __name__ == "__main__":
    for name, (run, few, many) in RUNS.items():
        _, (t1, b1), (t2, b2) = measure(run, few), measure(run, few), measure(run, many)
        print(
            f"{few} to {many} {name}: {t1:.2f} to {t2:.2f} s ({t2 / t1:.1f} times), "
            f"{b1 / 1e6:.2f} to {b2 / 1e6:.2f} MB ({b2 / b1:.1f} times)"
        )
