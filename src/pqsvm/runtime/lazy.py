"""An attribute that is computed on first use.

In Python 3.11, `functools.cached_property` has one lock for all instances of a class. Threads wait
for each other's models, and a process that is forked while one of them holds it waits for ever.
"""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
