#!/usr/bin/env python3
"""Prints a schedule for N hosts: neighbours fold in pairs, then pairs of pairs."""

import json
import sys

hosts = [f"h{number}" for number in range(int(sys.argv[1]))]
cells: list[dict[str, object]] = []


def fold(part: list[str]) -> str:
    """Returns the sender whose frames hold the inputs of these hosts."""
    if len(part) == 1:
        return part[0]
    middle = len(part) // 2
    inputs = [{"sender": fold(half)} for half in (part[:middle], part[middle:])]
    name = f"{part[0]}..{part[-1]}"
    cells.append({"name": name, "card": part[middle], "inputs": inputs})
    return name


if len(hosts) < 2:
    sys.exit("give 2 hosts or more")
result = fold(hosts)
members = [{"name": host, "host": host, "result": result} for host in hosts]
json.dump({"version": 1, "members": members, "cells": cells}, sys.stdout, indent=1)
