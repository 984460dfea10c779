"""`doctest_driver.py MODULE` runs the examples of one of PySpark's modules, as its makers do."""

import doctest
import importlib
import json
import sys

results = []
real = doctest.testmod
module = importlib.import_module(sys.argv[1])


def test_module(*_, **options):
    results.append(real(module, **options))
    return results[-1]


doctest.testmod = test_module
module._test()
print(json.dumps({"attempted": results[0].attempted, "failed": results[0].failed}))
