"""`python -m benchmarks.servers.tables prepare|count MODULE`, in a contender's environment."""

import sys
from importlib import import_module

import django
from django.core.management import call_command

if __name__ == "__main__":
    action, module = sys.argv[1:]
    django.setup()
    tables = import_module(module)
    if action == "prepare":
        call_command("migrate", run_syncdb=True, verbosity=0)
        tables.allow_tool()
    else:
        print(tables.count_rows())
