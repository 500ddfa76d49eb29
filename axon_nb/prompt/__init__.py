"""Variables, files and cells as a model reads them.

What goes in a request hash (`Shown.text`, `File.identity`, `digest`) is the same on every machine.
"""

from axon_nb.prompt.cells import notebook_text
from axon_nb.prompt.content import File, Shown
from axon_nb.prompt.digests import digest
from axon_nb.prompt.sources import read, read_value
from axon_nb.prompt.values import describe

__all__ = ["File", "Shown", "describe", "digest", "notebook_text", "read", "read_value"]
