"""Forests of Hoeffding trees that learn from a stream of records, and exact forests to start them from.

The names in `__all__`, and those in `streamwood.sklearn`, are the whole public interface.
"""

from typing import TYPE_CHECKING

from streamwood.errors import ModelFileError, RecordError, SettingsError, StreamwoodError

__all__ = ["Forest", "ModelFileError", "RecordError", "SettingsError", "StreamwoodError"]

if TYPE_CHECKING:
    from streamwood.forest import Forest
else:
    # Forest needs numpy and numba, which `streamwood --help` should not wait for.
    def __getattr__(name: str) -> object:
        if name != "Forest":
            raise AttributeError(f"module 'streamwood' has no attribute {name!r}")
        from streamwood.forest import Forest

        return Forest

    def __dir__() -> list[str]:
        return __all__
