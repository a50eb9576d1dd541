import gzip

import pytest

from chiefbus import PermanentError, Text
from tests.support.harness import MOM, ScriptedBrain, eventually

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
PDF = b"%PDF-1.7\n"


async def upload(house, name, data, media_type):
    return await house.http.post("/api/uploads", files={"file": (name, data, media_type)})


@pytest.mark.parametrize(
    ("name", "data", "declared", "stored"),
    [
        ("plate.jpg", PNG, "image/jpeg", "image/png"),
        ("menu", PDF, "application/octet-stream", "application/pdf"),
        ("NOTES.MD", "é".encode(), "application/octet-stream", "text/markdown"),
        ("list.json", b"[]", "Application/JSON; charset=utf-8", "text/plain"),
        ("scan.pdf", b"\r\n" + PDF, "application/pdf", "application/pdf"),
        ("list.csv", b"a,b", "application/vnd.ms-excel", "text/plain"),
        ("a.log", b"started", "application/octet-stream", "text/plain"),
        ("run.sh", b"#!/bin/sh", "application/x-sh", "text/plain"),
        ("note.png", b"only words", "image/png", "text/plain"),
    ],
)
async def test_images_pdf_and_text_come_back_as_they_went(house, name, data, declared, stored):
    uploaded = (await upload(house, name, data, declared)).json()
    assert (uploaded["media_type"], (await house.http.get(f"/api/uploads/{uploaded['id']}")).content) == (stored, data)


@pytest.mark.parametrize(
    ("data", "declared", "named"),
    [
        (b"PK\x03\x04\x14\x00\x00\x00", "application/zip", "application/zip"),
        (gzip.compress(b"a note", mtime=0), "text/plain", "UTF-8"),
        (bytes(500), "text/csv", "text/csv"),
        (b"\xe9\x03\xf1\x12\xa0", "application/octet-stream", "application/octet-stream"),
    ],
)
async def test_binary_files_are_refused_whatever_their_label(house, data, declared, named):
    response = await upload(house, "file", data, declared)
    assert (response.status_code, named in response.json()["detail"]) == (415, True)


async def test_text_is_prompted_and_served_in_the_encoding_that_the_answer_names(start):
    brain, menu = ScriptedBrain(), "dish;price\r\nCrème brûlée;3,50 €\r\nDad’s jalapeño;£2\r\n"
    house = await start(serve={"echo": brain})
    marked = "\N{BYTE ORDER MARK}" + menu
    files = [
        (menu, marked.encode(), "utf-8"),
        (menu, marked.encode("utf-16-le"), "utf-16"),
        (menu, marked.encode("utf-16-be"), "utf-16"),
        (menu, menu.encode("utf-32"), "utf-32"),
        (menu, menu.encode("cp1252"), "windows-1252"),
        ("café", b"caf\xe9", "windows-1252"),
        *(
            (text, text.encode(), "utf-8")
            for text in (menu, "20°C ±2", "→ b ✓", "\x1b[31m✗\x1b[0m", "你好", "🎉", '<meta charset="cp1252">é')
        ),
    ]
    for text, data, encoding in files:
        uploaded = (await upload(house, "f", data, "application/vnd.ms-excel")).json()
        await house.ask("", attachments=[uploaded["id"]])
        served = await house.http.get(f"/api/uploads/{uploaded['id']}")
        assert (uploaded["encoding"], brain.prompts[-1].message) == (encoding, f"[Attached file: f]\n{text}")
        assert (served.content, served.headers["content-type"]) == (data, f"text/plain; charset={encoding}")


@pytest.mark.parametrize(
    "request_",
    [
        {"json": {}},
        {"files": {"other": b"x"}},
        {"files": {"file": ("empty.txt", b"")}},
        {"content": b"--x\r\nnonsense", "headers": {"Content-Type": "multipart/form-data; boundary=x"}},
        {"content": b"x", "headers": {"Content-Type": "multipart/form-data"}},
    ],
)
async def test_a_malformed_upload_says_what_to_send(house, request_):
    response = await house.http.post("/api/uploads", **request_)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "file")


@pytest.mark.parametrize("label", ["text/html", "image/svg+xml"])
async def test_a_browser_never_runs_an_upload_and_its_name_is_only_a_label(house, label):
    upload_id = await house.upload('../../up\\évil".html', b"<script>alert(1)</script>", label)
    headers = (await house.http.get(f"/api/uploads/{upload_id}")).headers
    assert headers["content-type"] == "text/plain; charset=utf-8"
    assert headers["content-disposition"].startswith("attachment; filename*=UTF-8''%C3%A9vil")
    assert (headers["x-content-type-options"], headers["content-security-policy"][:7]) == ("nosniff", "sandbox")


@pytest.mark.parametrize("path", ["%2e%2e/secret", "chef/..%2f..%2fsecret", "chef/%2e%2e", "*/secret", "chef/a%00b"])
async def test_an_avatars_name_cannot_leave_its_folder(house, path):
    (house.settings.data_dir / "avatars/chef").mkdir(parents=True)
    (house.settings.data_dir / "secret.png").write_text("marzipan")
    response = await house.http.get(f"/api/avatars/{path}")
    assert response.status_code == 404 or response.text.startswith("<svg")


async def test_attachments_reach_the_brain_and_are_remembered(start):
    seeing, blind = ScriptedBrain(accepts=["image/png"]), ScriptedBrain(name="ollama")
    house = await start(serve={"echo": seeing, "ollama": blind})
    files = [await house.upload("plate.png", PNG, "image/png"), await house.upload("tips.txt", b"\xef\xbb\xbfSalt it")]

    refused = await house.ask("", conversation_id="chief", attachments=files, brain="ollama")
    assert (refused["error"]["code"], "image/png" in refused["error"]["detail"]) == ("attachment_unsupported", True)
    await house.ask("", conversation_id="chief", attachments=files)
    await house.ask("again", conversation_id="chief")
    assert (await house.ask("and you?", conversation_id="chief", brain="ollama"))["state"] == "done"

    first, later = seeing.prompts
    assert (first.message, [each.data for each in first.attachments]) == ("[Attached file: tips.txt]\nSalt it", [PNG])
    assert (later.history[0].text, later.history[0].attachments) == (first.message, first.attachments)
    assert blind.prompts[0].history[0].text.startswith("[Attached earlier, not shown here: plate.png]")
    assert (await house.rows())[0]["attachments"] == files


async def test_only_the_latest_attachments_that_fit_are_remembered(start):
    brain = ScriptedBrain(accepts=["image/png"], context_tokens=4096, max_output_tokens=512)
    house = await start(serve={"echo": brain})
    for n in range(3):
        await house.ask("look", conversation_id="chief", attachments=[await house.upload(f"{n}.png", PNG, "image/png")])
    await house.ask(conversation_id="chief")
    asked = brain.prompts[-1].history[::2]
    assert [[file.name for file in each.attachments] for each in asked] == [[], ["1.png"], ["2.png"]]
    assert "0.png" in asked[0].text


async def test_an_old_attachment_that_the_provider_rejects_does_not_block_the_conversation(start):
    async def script(prompt):
        if any(message.attachments for message in prompt.history):
            raise PermanentError("Bad image")
        yield Text("ok")

    house = await start(serve={"echo": ScriptedBrain(script, accepts=["image/png"])})
    await house.ask(conversation_id="chief", attachments=[await house.upload("a.png", PNG, "image/png")])
    assert (await house.ask(conversation_id="chief"))["state"] == "done"


async def test_an_upload_expires_unless_a_row_uses_it_and_goes_with_its_last_conversation(start):
    house = await start(lifetimes={"upload_seconds": 2})

    async def status(upload_id):
        return (await house.http.get(f"/api/uploads/{upload_id}")).status_code

    used = await house.upload()
    conversations = [(await house.ask(attachments=[used]))["conversation_id"] for _ in range(2)]
    unused = await house.upload()
    assert (await house.post(attachments=[unused], headers=MOM)).json()["code"] == "attachment_not_found"

    async def has_expired():
        return await status(unused) == 404

    await eventually(has_expired)
    for conversation_id in conversations:
        assert await status(used) == 200
        await house.http.delete(f"/api/conversations/{conversation_id}")
    assert (await status(used), await house.keys_holding(used)) == (404, [])


async def test_an_image_of_an_unknown_form_is_taken_at_its_label_for_a_plug_in_to_read(house):
    response = await upload(house, "scan", b"II*\x00\x08\x00\x00\x00", "image/jpeg")
    assert response.json()["media_type"] == "image/jpeg"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "windows-1252") for text in ("“Hello,” she said", "• milk", "€5 café", "¿Qué tal?")),
        ("a line of a log\n" * 50 + "\0", "utf-8"),
    ],
    ids=range(5),
)
async def test_neither_a_first_symbol_nor_a_stray_nul_makes_text_binary(house, text, encoding):
    assert (await upload(house, "a.txt", text.encode(encoding), "text/plain")).json()["encoding"] == encoding
