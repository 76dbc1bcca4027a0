#!/usr/bin/env python3
"""Prints a double binary tree for N hosts: two stripes, whose inner cards are each other's leaves.

Each node of the tree is a pair of hosts. Stripe 0 folds it on the first one's card and stripe 1 on
the second one's, in the same order, so floats get the same bits in both.
"""

import json
import sys

hosts = [f"h{number}" for number in range(int(sys.argv[1]))]
cells: list[dict[str, object]] = []


def fold(pairs: list[list[str]], stripe: int) -> list[str]:
    """Returns the sender whose frames hold the inputs of these pairs, or none if there are none."""
    if not pairs:
        return []
    middle = len(pairs) // 2
    pair = pairs[middle]
    senders = fold(pairs[:middle], stripe) + pair + fold(pairs[middle + 1 :], stripe)
    name, card = f"{pair[0]}/{stripe}", pair[stripe % len(pair)]
    inputs = [{"sender": sender} for sender in senders]
    cells.append({"name": name, "card": card, "stripe": stripe, "inputs": inputs})
    return [name]


if len(hosts) < 2:
    sys.exit("give 2 hosts or more")
all_pairs = [hosts[first : first + 2] for first in range(0, len(hosts), 2)]
merge = {"sender": fold(all_pairs, 0)[0], "or": fold(all_pairs, 1)}
cells += [{"name": f"{host}/out", "card": host, "inputs": [merge]} for host in hosts]
members = [{"name": host, "host": host, "result": f"{host}/out"} for host in hosts]
schedule = {"version": 2, "stripes": 2, "members": members, "cells": cells}
json.dump(schedule, sys.stdout, indent=1)
