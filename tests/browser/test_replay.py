from axon_nb import axon
from tests.support.kernels import LOAD, ask


def test_rerun_edit_insert_and_delete_in_jupyterlab(model, lab):
    def now():
        return len(model.requests), "".join(turn.prompt for turn in axon.thread("t").turns)

    book = lab.open([LOAD, ask("A"), ask("B"), ask("C")])
    book.run_all()
    book.restart()
    book.run_all()
    assert now() == (3, "ABC") and "replayed" in book.text(3)
    book.edit(2, ask("b"))
    book.run(2)
    assert now() == (4, "Ab")
    book.edit(2, ask("B"))
    book.run_all()
    assert now() == (4, "ABC")
    book.insert(2, ask("X"))
    book.run_all()
    assert now() == (7, "AXBC")
    book.delete(3)
    book.run_all()
    assert now() == (8, "AXC")
    book.rename("renamed.ipynb")
    book.run_all()
    assert now() == (8, "AXC")
