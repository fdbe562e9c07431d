"""Runs one workload, and prints what it cost as JSON: child.py WORKLOAD SCALE."""

import asyncio
import importlib
import json
import resource
import sys
import time

began = time.process_time()
workload = importlib.import_module(f"workloads.{sys.argv[1]}")
imported = time.process_time()
figures = asyncio.run(workload.main(float(sys.argv[2]))) or {}
costs = {"import": imported - began, "cpu": time.process_time() - imported}
print(json.dumps(figures | costs | {"memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))
