"""Loads the agent's modules from its arguments, since the head pod has none of their files.

The first argument lists the name and the source of each module, after those that it imports.
"""

import json
import sys
import types

for name, source in json.loads(sys.argv[1]):
    module = sys.modules.setdefault(name, types.ModuleType(name))
    exec(compile(source, f"<{name}>", "exec"), vars(module))  # noqa: S102
