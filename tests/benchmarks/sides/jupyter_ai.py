"""The `%%ai` magic with its limit on history lifted. It neither streams nor stores."""

from IPython import InteractiveShell

from tests.benchmarks.timing import serve

shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "jupyter_ai_magic_commands")
magics = shell.magics_manager.registry["AiMagics"]
magics.max_history = 1_000_000


def seed(thread, messages):
    magics.transcript = messages


def turn(thread, prompt):
    shell.run_cell_magic("ai", "openai/gpt-4.1", prompt)
    return {"text": magics.transcript[-1]["content"]}


serve(seed, turn)
