"""The type of an option that names a class, which the data module builds when it knows the rest.

jsonargparse's own way would demand every argument at once, even a transform's ``sensor_size``.
"""

from typing import Any, Protocol

from jsonargparse.typing import register_type

from datamodules.parts import as_spec


class Named(Protocol):
    """A class by its path, a ``class_path`` with ``init_args``, or in Python the thing itself."""


# The dict is what lets --data.transforms.filter_time add to the class that was named before it.
PartOption = Named | dict[str, Any]

register_type(Named, serializer=as_spec, deserializer=as_spec, type_check=lambda *_: False)
