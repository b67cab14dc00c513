"""Loading no more than a command needs. Only the executable does this, since it affects the whole process."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import Any

# Readers of other formats and services, which nothing else in Polars needs in order to load.
UNUSED_IN_POLARS = tuple(
    f"polars.{part}"
    for part in ("catalog", "interchange", "io.cloud", "io.database", "io.delta", "io.iceberg", "meta")
)
# The standard library defers these itself, unless a filter says otherwise.
LAZY_IN_PYTHON = "_colorize", "concurrent.futures.interpreter", "concurrent.futures.process"
SCIPY_PACKAGES = SPECIAL, _ = "scipy.special", "scipy.linalg"


def defer_imports() -> None:
    """These imports then wait until their names are first used."""

    def can_wait(importer: str | None, imported: str, _: object) -> bool:
        package, other = (name.partition(".")[0] for name in (importer or "", imported))
        if package in ("polars", "typer"):
            return other in sys.stdlib_module_names or imported.startswith(UNUSED_IN_POLARS)
        return package == "ppi_cli" or imported in LAZY_IN_PYTHON

    sys.set_lazy_imports_filter(can_wait)
    sys.set_lazy_imports("all")


def load_special_functions() -> None:
    """The distribution functions are compiled, and load in a tenth of the time that their package takes.

    So `scipy.special` at first holds only those. Any other name loads it whole, as does another layout.
    """
    if sys.get_lazy_imports() != "all" or not sys.modules.keys().isdisjoint(SCIPY_PACKAGES):
        return
    try:
        for name in SCIPY_PACKAGES:
            sys.modules[name] = module_from_spec(find_spec(name))  # type: ignore[arg-type]
        compiled, special = import_module(f"{SPECIAL}._ufuncs"), sys.modules[SPECIAL]
    except ImportError:
        return
    finally:
        for name in SCIPY_PACKAGES:
            sys.modules.pop(name, None)

    def from_whole_package(name: str) -> Any:
        if sys.modules.get(SPECIAL) is special:
            del sys.modules[SPECIAL]
        return getattr(import_module(SPECIAL), name)

    vars(special).update({name: getattr(compiled, name) for name in compiled.__all__})
    vars(special)["__getattr__"] = from_whole_package
    sys.modules[SPECIAL] = special
