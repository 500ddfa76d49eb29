import datetime as dt
import gzip
import io
import json
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import matplotlib
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image
from pypdf import PdfWriter

from axon_nb.core.errors import UsageError
from axon_nb.prompt import file_types, notebook_text, read, sources, workbooks


def saved(save, **options):
    out = io.BytesIO()
    save(out, **options)
    return out.getvalue()


def attach(name, data):
    Path(name).write_bytes(data)
    return read(name, Path.cwd())


def pdf(words):
    figure = Figure()
    figure.text(0.1, 0.5, words)
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        return saved(figure.savefig, format="pdf")


def locked(password):
    writer = PdfWriter(io.BytesIO(pdf("Private")))
    writer.encrypt(password, "owner", algorithm="RC4-128")
    return saved(writer.write)


def workbook():
    book = openpyxl.Workbook()
    book.active.title = "Sales"
    book.active.append(["day", "zip", "share", "total"])
    book.active.append([dt.date(2024, 3, 1), 501, 0.155, "=B2*2"])
    book.active["B2"].number_format, book.active["C2"].number_format = "00000", "0.0%"
    book.create_sheet("Notes")["B3"] = "Zoë, again"
    return book


def zipped(name, megabytes):
    out = io.BytesIO()
    with (
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as f,
    ):
        for _ in range(megabytes):
            f.write(bytes(1_000_000))
    return out.getvalue()


def picture(kind):
    return saved(Image.effect_noise((40, 40), 50).save, format=kind)


@pytest.mark.parametrize("name", ["a.csv", "a.py", "README", "a.html"])
def test_identity_ignores_folders_and_line_endings(name, tmp_path):
    windows = attach(name, "\ufeffa,é\r\n1,2\r\n".encode())
    (tmp_path / name).write_bytes("a,é\n1,2\n".encode())
    unix = read(tmp_path / name, Path.cwd())
    assert (windows.name, windows.identity, windows.text) == (name, unix.identity, unix.text)
    assert "a,é" in unix.text and b"\r\n" in windows.data
    assert attach(name, "a,é\n1,3\n".encode()).identity != unix.identity


def test_every_sheet_is_read():
    file = attach("book.xlsx", saved(workbook().save))
    assert (
        file.text == "Sheet Sales:\nday,zip,share,total\n2024-03-01,00501,15.5%,=B2*2\n\n"
        'Sheet Notes:\n\n\n,"Zoë, again"\n\n'
    )


def test_a_far_cell_does_not_fill_the_sheet():
    book = workbook()
    book.active["XFD100000"] = "far"
    assert attach("book.xlsx", saved(book.save)).text.count(",") < 17_000


def test_a_workbook_is_refused_by_its_count_of_values(monkeypatch):
    data = saved(workbook().save)
    monkeypatch.setattr(workbooks, "MAX_VALUES", 9)
    assert "Zoë" in attach("book.xlsx", data).text
    monkeypatch.setattr(workbooks, "MAX_VALUES", 8)
    monkeypatch.setattr(openpyxl, "load_workbook", lambda *args, **options: pytest.fail("It was parsed"))
    with pytest.raises(UsageError, match="over 8 values"):
        _ = attach("book.xlsx", data).text


def blank_pdf(pages):
    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(10, 10)
    return saved(writer.write)


@pytest.mark.parametrize(
    ("limit", "read_one", "message"),
    [
        (5_000, lambda n: attach("a.pdf", blank_pdf(n)).text, "5,000 pages"),
        (8_000, lambda n: attach("a.png", saved(Image.new("1", (8_000, n)).save, format="png")), "64 mega"),
        (50_000_000, lambda n: attach("a.pdf", b"%PDF-".ljust(n)), "50 MB"),
        (200_000, lambda n: read(pd.DataFrame(0, range(n), range(10)), Path()), "2,000,000 values"),
    ],
    ids=["pages", "pixels", "bytes", "values"],
)
def test_a_limit_takes_its_size_and_refuses_more(limit, read_one, message):
    assert read_one(limit)
    with pytest.raises(UsageError, match=message):
        read_one(limit + 1)


def test_pdf():
    assert attach("a.pdf", pdf("Revenue was 5.5 billion")).text == "Page 1:\nRevenue was 5.5 billion"
    assert "no text layer" in attach("scan.pdf", picture("PDF")).text
    assert "Private" in attach("a.pdf", locked("")).text


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_an_image_is_typed_by_its_bytes(kind):
    data = picture(kind)
    for file in (attach("photo.JPG", data), read(data, Path())):
        assert (file.media_type, file.data, file.text) == (f"image/{kind}", data, None)


def test_html_keeps_words_and_tables():
    page = (
        b"<script>run()</script><h1>Tea</h1><img src='data:image/png;base64,QUJD'><table><tr><th>a<tr><td>1"
    )
    text = attach("a.html", page).text
    assert "# Tea" in text and "| 1 |" in text and "run()" not in text and "QUJD" not in text


def test_a_notebook_gives_cells_and_text_outputs_only():
    outputs = [
        {"output_type": "stream", "text": ["10%\r100%", "\ndo"]},
        {"output_type": "stream", "text": "ne\n"},
        {"output_type": "display_data", "data": {"image/png": "QUJD", "text/plain": "<Figure>"}},
        {
            "output_type": "display_data",
            "data": {"text/plain": "Paris", "application/vnd.axon.turn+json": "QUJD"},
        },
        {"output_type": "error", "ename": "E", "evalue": "bad", "traceback": ["\x1b[31mE\x1b[0m: bad"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# T\n", "![](data:image/png;base64,QUJD)"]},
        {"cell_type": "code", "source": "s = '```'", "outputs": outputs},
    ]
    assert attach("a.ipynb", json.dumps({"cells": cells, "metadata": {"widgets": "QUJD"}}).encode()).text == (
        "Cell 1 (markdown):\n# T\n![](data:image/png)\n\nCell 2 (code):\n````\ns = '```'\n````\n"
        "Output:\n```\n100%\ndone\n[image left out]\nParis\nE: bad\n```"
    )


def test_cells_are_bounded_and_the_latest_are_kept():
    cells = [{"source": f"step({at})", "outputs": [{"text": "x" * 9_000 + "end"}]} for at in range(30)]
    text = notebook_text(cells, 10_000)
    assert len(text) < 10_000 and text.startswith("[28 earlier cells left out]")
    assert "step(29)" in text and "5,003 characters left out" in text and "xend" in text


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.csv", lambda: "é".encode("cp1252"), "save it as UTF-8"),
        ("a.txt", lambda: "ab".encode("utf-16-le"), "save it as UTF-8"),
        ("a.csv", bytes, "is empty"),
        ("a.xls", lambda: b"\xd0\xcf\x11\xe0", r"\.xlsx"),
        ("a.docx", lambda: zipped("word/document.xml", 0), "not read"),
        ("a.xlsx", lambda: zipped("xl/workbook.xml", 101), "unpacks to over 100 MB"),
        ("a.xlsx", lambda: zipped("xl/workbook.xml", 1), "damaged"),
        ("a.xlsx", lambda: saved(workbook().save)[:900], "damaged"),
        ("a.pdf", lambda: pdf("x")[:900], "damaged"),
        ("a.pdf", lambda: locked("word"), "needs a password"),
        ("a.png", lambda: picture("png")[:200], "damaged"),
        ("a.png", lambda: picture("bmp"), "not a PNG"),
        ("a.png", lambda: saved(Image.new("1", (9_000, 9_000)).save, format="png"), "megapixels"),
        ("a.ipynb", lambda: b"[" * 100_000, "damaged"),
        ("a.txt", lambda: b"a" * 10_000_001, "10,000,000 characters"),
        ("a.txt", lambda: bytes(50_000_001), "over 50 MB"),
    ],
)
def test_bad_files_get_a_short_error(name, make, cause, capfd):
    with pytest.raises(UsageError, match=cause) as caught:
        _ = attach(name, make()).text
    assert str(caught.value).startswith(name) and str(caught.value).count("\n") <= 1
    assert capfd.readouterr().err == ""


def test_folders_and_missing_files():
    Path("sales.csv").touch()
    with pytest.raises(UsageError, match=r"Did you mean 'sales\.csv'"):
        read("sale.csv", Path.cwd())
    with pytest.raises(UsageError, match="is a folder"):
        read(".git", Path.cwd())


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = {
            "/moved": (302, {"Location": "/page"}, b""),
            "/page": (200, {"Content-Type": "text/html; charset=iso-8859-1"}, b"<h1>Caf\xe9</h1>"),
            "/bomb": (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(2_000_000))),
            "/loop": (302, {"Location": "/loop"}, b""),
            "/slow": (200, {}, b""),
        }.get(self.path.partition("?")[0], (404, {}, b""))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)
        while self.path.startswith("/slow") and not self.server.done:
            self.wfile.write(b"a")
            time.sleep(0.02)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.done, server.handle_error = False, lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://user:secret@127.0.0.1:{server.server_port}"
        server.done = True
        server.shutdown()


def test_a_url(site):
    file = read(f"{site}/moved?key=secret", Path())
    assert (file.name, file.media_type, file.text) == ("moved", "text/html", "# Café")


@pytest.mark.parametrize(
    ("path", "cause"), [("gone", "404"), ("bomb", "over 1 MB"), ("loop", "Redirects"), ("slow", "took over")]
)
def test_a_url_is_bounded_and_its_secrets_stay_out_of_errors(site, path, cause, monkeypatch):
    monkeypatch.setattr(file_types, "MAX_BYTES", 1_000_000)
    if path == "slow":
        monkeypatch.setattr(sources, "MAX_SECONDS", 1.5)
    with pytest.raises(UsageError, match=cause) as caught:
        read(f"{site}/{path}?key=secret", Path())
    assert "secret" not in str(caught.value)
