"""Only real keys are removed from a tool's result, and its files are never rewritten."""

import gzip
import io
import zipfile

import pytest

from axon_nb import keys
from axon_nb.tools import ToolOutput
from tests.support.servers import KEY


def zipped(text, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", compression) as archive:
        archive.writestr("rows.csv", text)
    return out.getvalue()


def test_a_columns_name_in_the_environment_spoils_no_result(use, chat, model, monkeypatch):
    monkeypatch.setenv("PARTITION_KEY", "customer_id")
    rows = "customer_id,total\n7,12\n"
    files = [("rows.csv", "text/csv", rows.encode()), ("rows.zip", "application/zip", zipped(rows))]

    def export():
        return ToolOutput(rows, files)

    result = use(export, {})
    assert model.requests[-1].exchanges[0][2] == rows
    assert [chat.blobs[file["blob"]] for file in result.data["files"]] == [file[2] for file in files]


@pytest.mark.parametrize(
    "pack",
    [
        str.encode,
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: zipped(text, zipfile.ZIP_DEFLATED),
    ],
)
def test_a_file_that_holds_a_key_is_left_out_and_the_result_says_so(use, chat, model, pack):
    def export():
        return ToolOutput("Done.", [("env.bin", "x/y", pack(f"key={KEY}")), ("ok.bin", "x/y", pack("fine"))])

    result = use(export, {})
    assert "env.bin was not kept, since it holds a key" in model.requests[-1].exchanges[0][2]
    assert [file["name"] for file in result.data["files"]] == ["ok.bin"] and len(chat.blobs) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SORT_KEY", "created_at_2024"),
        ("PRIMARY_KEY", "CustomerAccountNumber"),
        ("S3_KEY", "exports/2024q1/part0.parquet"),
        ("KEYWORDS", "quarterly revenue"),
        ("MAX_TOKENS", "10000000"),
        ("TOKENIZER", "bert-base-uncased"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("SECRET_NAME", "production"),
        ("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring"),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__),
    ],
)
def test_what_is_no_key_stays(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert keys.hide(value) == value


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("OPENAI_API_KEY", "{}", "plain-words"),
        ("PGPASSWORD", "{}", "sunflower"),
        ("DB_PASSWORD_REPLICA", "{}", "sunflower"),
        ("GITHUB_TOKEN", "{}", "plain-words"),
        ("AWS_SECRET_ACCESS_KEY", "{}", "abcdEFGH/ijklMNOP"),
        ("MAPS_KEY", "{}", "a1b2c3d4e5f6a7b8"),
        ("COSMOS_PRIMARY_KEY", "{}", "QWxhZGRpbjpvcGVuIHNlc2FtZQ=="),
        ("AUTH_TOKEN", "Bearer {}", "plain-words"),
        ("SERVICE_CREDENTIALS", '{{"id": "x", "key": "{}"}}', "a1b2c3d4e5f6a7b8"),
        ("DATABASE_URL", "postgresql://reporting:{}@db/sales", "sunflower"),
    ],
)
def test_a_real_key_is_hidden(monkeypatch, name, value, key):
    monkeypatch.setenv(name, value.format(key))
    assert keys.hide(f"reporting saw {key}.") == "reporting saw ***."


def test_of_what_a_server_is_given_only_keys_are_hidden():
    keys.remember([("Accept", "application/json"), ("LOG", "debugging"), ("X-Api-Key", "servers-own")])
    assert keys.hide("application/json debugging servers-own") == "application/json debugging ***"
