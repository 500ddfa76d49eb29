import json
from pathlib import Path

from axon_nb.notebook import saved_file


def test_outputs_of_the_wrong_shape_hold_no_recording():
    cells = [{"cell_type": "code", "id": "a", "source": "1", "outputs": 7}]
    Path("a.ipynb").write_text(json.dumps({"cells": cells}))
    saved = saved_file.read(Path("a.ipynb"))
    assert ([(cell.id, cell.name) for cell in saved.cells], saved.recordings) == ([("a", "Cell 1")], [])
