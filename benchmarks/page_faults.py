"""Counts the page faults of a step of each model in `cases.py`, once it has settled. There should be none.

python benchmarks/page_faults.py
"""

import resource
import sys

from cases import CASES

import rushlight

SETTLING_STEPS, STEPS = 10, 20


def faults_in(step, count):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(count):
        step()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


def main():
    worst = 0
    for name, build in CASES.items():
        if step := build(rushlight)[1].get("step"):
            first = faults_in(step, 1)
            faults_in(step, SETTLING_STEPS)
            later = faults_in(step, STEPS) / STEPS
            worst = max(worst, later)
            print(f"{name:36}{first:8} in the first step{later:8.2f} in each later one", flush=True)
    sys.exit(worst >= 1)  # a thread may still meet its largest share of the work for the first time


if __name__ == "__main__":
    main()
