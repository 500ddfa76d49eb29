"""Variables, files and cells as a model reads them.

What goes in a request hash (`Shown.text`, `File.identity`, `digest`) is the same on every machine.
"""

from axon_nb.context.cells import notebook_text
from axon_nb.context.digests import digest
from axon_nb.context.files import File, Shown
from axon_nb.context.sources import read, read_value
from axon_nb.context.values import describe

__all__ = ["File", "Shown", "describe", "digest", "notebook_text", "read", "read_value"]
