"""What the benchmarks on a real model share: options, running the cases, and a table's row."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import mullover
from mullover.evals.statistics import interval
from mullover.models.embedded import DEFAULT


def parser(description, agents, count):
    options = argparse.ArgumentParser(description=description)
    if agents:
        options.add_argument("--agent", action="append", choices=agents, help="repeatable")
    options.add_argument("--model", default=f"local:{DEFAULT}")
    options.add_argument("--count", type=int, default=count, help="how many cases")
    options.add_argument("--workers", type=int, default=1, help="for a server that batches")
    return options


def model(args, **options):
    return mullover.load_model(args.model, timeout=1800, **options)


def run_all(solve, cases, workers):
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(solve, cases))


def show(right, label, result):
    """Progress, with the steps of a run that went wrong."""
    lines = [f"{'ok   ' if right else 'WRONG'} {label} -> {result['status']} {result['answer']!r}"]
    lines += [] if right else [f"    {s['kind']}: {s['text']}" for s in result.get("steps", ())]
    print("\n".join(lines), file=sys.stderr, flush=True)


def share(marks):
    low, high = interval(sum(marks), len(marks))
    return f"{sum(marks)} of {len(marks)} ({low:.0%} to {high:.0%})"


def cost(results):
    means = {
        key: fmean(result["usage"][key] for result in results)
        for key in ("model_calls", "input_tokens", "output_tokens")
    }
    return "{model_calls:.1f} calls, {input_tokens:.0f} + {output_tokens:.0f} tokens".format(
        **means
    )
