"""What runs inside a workspace's kernel, beside the model's code."""

import pickle
import subprocess
from pathlib import Path
from typing import Any

from axon_nb.prompt.content import is_a


def receive(names: dict[str, Any], name: str, path: str, as_file: bool) -> None:
    """Load a pickled variable into the workspace's names, or write it as NAME.csv or NAME.txt."""
    value = pickle.loads(Path(path).read_bytes())
    if not as_file:
        names[name] = value
        return
    if is_a(value, "pyarrow", "Table", "RecordBatch"):
        value = value.to_pandas(integer_object_nulls=True)
    elif is_a(value, "polars", "LazyFrame"):
        value = value.collect()
    elif is_a(value, "polars", "Series"):
        value = value.to_frame()
    elif is_a(value, "numpy", "ndarray"):  # its own text leaves values out
        value = value.tolist()
    if hasattr(value, "to_csv"):
        value.to_csv(f"{name}.csv", index=any(value.index.names))
    elif hasattr(value, "write_csv"):
        value.write_csv(f"{name}.csv")
    else:
        Path(f"{name}.txt").write_text(str(value), "utf-8", "replace")


def shell(command: str) -> None:
    """Run a shell command and print its output. Raise if it fails."""
    with subprocess.Popen(
        command,
        shell=True,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout
        while line := process.stdout.readline(65536):
            print(line, end="")
    if process.returncode:
        raise ChildProcessError(f"exit code {process.returncode}")
