"""The package works once installed, away from the checkout. Building it reaches the package registries."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import nbformat
import pytest

import axon_nb

CHECKOUT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace", **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, with the extension as it was last built."""
    source = tmp_path / "source"
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in names.split("\0"):
        if (CHECKOUT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, source / name)
    if (CHECKOUT / "labextension/dist").exists():
        shutil.copytree(CHECKOUT / "labextension/dist", source / "labextension/dist")
    return source


@pytest.fixture
def path_without_node(tmp_path):
    """A PATH that has git and a shell, and no Node."""
    if os.name == "nt":
        path = [folder for folder in os.get_exec_path() if not shutil.which("node", path=folder)]
    else:
        path = [str(tmp_path / "bin")]
        Path(path[0]).mkdir()
        for program in ("git", "sh"):
            Path(path[0], program).symlink_to(shutil.which(program))
    return os.pathsep.join(path)


def install(requirement, prefix, env=None):
    """Install into a new environment that borrows this one's dependencies, and return its folders."""
    venv.create(prefix, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": prefix, "platbase": prefix})
    paths = {name: Path(path) for name, path in paths.items()}
    # Python reads no .pth file in a folder added this way, so an editable axon_nb stays out of sight.
    (paths["purelib"] / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip = (paths["scripts"] / "python", "-m", "pip")
    run(*pip, "install", "--no-deps", "--ignore-installed", "--no-compile", requirement, env=env)
    return paths


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths}


def check_files(paths, source):
    """Check that nothing is missing, and return the extension's code."""
    demos = {f"notebooks/{name}" for name in files(source / "notebooks")}
    assert files(paths["purelib"] / "axon_nb") == files(source / "axon_nb") | demos
    extension = paths["data"] / "share/jupyter/labextensions/axon-nb"
    package = json.loads((extension / "package.json").read_text())
    assert package["version"] == axon_nb.__version__
    assert (extension / package["jupyterlab"]["_build"]["load"]).is_file()
    return "".join(path.read_text("utf-8") for path in extension.glob("static/*.js"))


def check_answers(paths, model):
    model.script("Hello from the shell.")
    assert "Hello from the shell." in run(paths["scripts"] / "axon", "ask", "hello")

    model.script("Hello from the kernel.")
    sources = ["%load_ext axon_nb", "%%axon thread=t\nhello", "import axon_nb; print(axon_nb.__file__)"]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))), "a.ipynb")
    convert = ("-m", "nbconvert", "--execute", "--to=notebook", "--inplace", "a.ipynb")
    run(paths["scripts"] / "python", *convert, env=os.environ | {"JUPYTER_DATA_DIR": str(paths["data"])})
    _, answer, location = nbformat.read("a.ipynb", as_version=4).cells
    assert "Hello from the kernel." in answer.outputs[-1].data["text/plain"]
    assert Path(location.outputs[0].text.strip()).samefile(paths["purelib"] / "axon_nb/__init__.py")


def test_wheel_built_from_the_sdist(source, tmp_path, model):
    run(sys.executable, "-m", "build", source)
    (wheel,) = source.glob("dist/*.whl")
    paths = install(wheel, tmp_path / "env")
    assert "axon-nb:requests" in check_files(paths, source)
    check_answers(paths, model)


def test_git_url_without_node_replaces_a_stale_extension(source, path_without_node, tmp_path, model):
    plugin = source / "labextension/src/requests.ts"
    plugin.write_text(plugin.read_text("utf-8").replace("axon-nb:requests", "axon-nb:edited"), "utf-8")
    git = ("git", "-C", source, "-c", "user.name=Test", "-c", "user.email=", "-c", "commit.gpgsign=false")
    run(*git, "init")
    run(*git, "add", "--force", ".")
    run(*git, "commit", "--message=Test")
    paths = install(f"git+{source.as_uri()}", tmp_path / "env", os.environ | {"PATH": path_without_node})
    assert "axon-nb:edited" in check_files(paths, source)
    check_answers(paths, model)
