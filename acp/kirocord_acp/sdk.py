"""The ACP SDK's raw connection, without the typed schema that its package would load.

That schema costs about 17 MiB and a second at each start, and nothing here uses it. Importing the
SDK's modules through a package of another name skips `acp/__init__.py`, and leaves `acp` as it is.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING

__all__ = ["Connection", "RequestError"]

if TYPE_CHECKING:
    from acp.connection import Connection
    from acp.exceptions import RequestError
else:
    _spec = ModuleSpec("kirocord_acp_sdk", None, is_package=True)
    _spec.submodule_search_locations = find_spec("acp").submodule_search_locations
    sys.modules[_spec.name] = module_from_spec(_spec)
    Connection = import_module(".connection", _spec.name).Connection
    RequestError = import_module(".exceptions", _spec.name).RequestError
