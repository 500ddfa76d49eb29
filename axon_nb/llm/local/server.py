"""The program that serves one GGUF file on the loopback address until it is idle. See `client`."""

import json
import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import xllamacpp

from axon_nb.llm.local.process import is_held, take
from axon_nb.llm.local.weights import CONVERTED


def usable_cores() -> int:
    """Return how many cores this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container's quota, where there is one
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, int(quota) // int(period))
    return cores


def parameters(model: Path, key: str, context: int, threads: int) -> Any:
    """Return llama.cpp's settings for serving one model on the loopback address."""
    params = xllamacpp.CommonParams()
    params.model.path = str(model)
    params.model_alias = {model.name}  # or replies would carry the whole path
    if model.name == CONVERTED:
        params.chat_template = Path(__file__).with_name("smollm2.jinja").read_text("utf-8")
        params.sampling.temp = 0.2  # these are the model card's; a request can override them
        params.sampling.top_p = 0.9
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.ui = params.endpoint_slots = False
    params.n_ctx = context
    params.n_parallel = 1
    params.ctx_shift = False
    params.prefill_assistant = False  # a history that ends with a reply gets a new one
    params.cache_ram_mib = 1024
    params.verbosity = 1  # errors only
    # The threads wait for each other at every step, so one that shares its core stalls them all.
    threads = threads or max(1, min(8, usable_cores() // 2))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    return params


def publish(folder: Path, address: str, key: str) -> None:
    """Write the state file that tells callers the server's address, key and abilities."""
    request = Request(f"{address}/props", headers={"Authorization": f"Bearer {key}"})
    with build_opener(ProxyHandler({})).open(request) as response:
        props = json.load(response)
    state = {
        "base_url": f"{address}/v1",
        "api_key": key,
        "pid": os.getpid(),
        "context_window": props["default_generation_settings"]["n_ctx"],
        "takes_tools": props["chat_template_caps"]["supports_tools"],
    }
    (folder / "state.new").write_text(json.dumps(state))
    (folder / "state.new").replace(folder / "state.json")


def wait_until_idle(folder: Path, idle: float) -> None:
    """Return once no call has been in progress for `idle` seconds, or the state file is removed."""
    state = folder / "state.json"
    while state.exists():
        if gate := take(folder / "gate"):
            for call in folder.glob("*.call"):
                if is_held(call):
                    os.utime(state)
                else:
                    call.unlink(missing_ok=True)
            if time.time() - state.stat().st_mtime > idle:
                state.unlink()
            gate.release()
        time.sleep(0.5)


def main(folder: Path, model: Path, context: int, threads: int, idle: float) -> None:
    os.umask(0o077)
    os.chdir(folder.anchor)  # keeps no hold on the notebook's folder
    if not (running := take(folder / "running", wait=2)):
        return
    with running:
        key = secrets.token_urlsafe(32)
        server = xllamacpp.Server(parameters(model, key, context, threads))
        # Later errors can quote a conversation, which must not outlive its redaction in a log.
        silence = os.open(os.devnull, os.O_WRONLY)
        log = os.dup(2)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        sys.stderr = os.fdopen(log, "w")
        publish(folder, server.listening_address, key)
        with suppress(OSError):  # the cache was cleared
            wait_until_idle(folder, idle)
        os._exit(0)  # the server has no way to stop


if __name__ == "__main__":
    folder, model, context, threads, idle = sys.argv[1:]
    main(Path(folder), Path(model), int(context), int(threads), float(idle))
