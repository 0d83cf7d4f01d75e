import csv
import io
import json

import pytest
from asgiref.sync import async_to_sync
from django.core.management import CommandError, call_command

from subactid_mcp.audit.search import Search
from tests.admin.support import LOG, Page, logged

pytestmark = pytest.mark.django_db


def exported(*arguments):
    output = io.StringIO()
    call_command("mcp_audit", "export", *arguments, stdout=output)
    return output.getvalue()


@pytest.mark.parametrize(("link", "format"), [("CSV", "csv"), ("JSON Lines", "jsonl")])
def test_the_admin_and_the_command_export_what_is_filtered(admin_client, link, format):
    logged(sub="other")
    logged(sub="Zoë")
    response = admin_client.get(Page(admin_client, LOG, sub="Zoë").href(f"Export {link}"))
    text = b"".join(response.streaming_content).decode()
    assert text == exported("--format", format, "--sub", "Zoë")
    rows = csv.DictReader(io.StringIO(text)) if format == "csv" else map(json.loads, text.split())
    assert [row["sub"] for row in rows] == ["Zoë"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1"])
def test_a_formula_stays_text_in_csv_and_is_untouched_in_json(text):
    logged(tool=text, chain=[{"sub": 'a,"b"'}])
    [row] = csv.DictReader(io.StringIO(exported("--format", "csv")))
    assert (row["tool"], json.loads(row["chain"])) == (f"'{text}", [{"sub": 'a,"b"'}])
    assert json.loads(exported())["tool"] == text


def test_an_export_ends_while_events_keep_coming():
    ids, seen = [logged() for _ in range(5)], []
    for batch in Search().batches(size=2):
        seen += [event["id"] for event in batch]
        logged()
    assert seen == ids


def test_the_export_streams_under_asgi(async_client, admin_user):
    event = logged()
    async_client.force_login(admin_user)

    async def download():
        response = await async_client.get(f"{LOG}export/?format=jsonl")
        return [chunk async for chunk in response.streaming_content]

    assert [json.loads(chunk)["id"] for chunk in async_to_sync(download)()] == [event]


@pytest.mark.parametrize(
    ("option", "value", "problem"),
    [
        ("--since", "01.02", "--since: Enter a valid date"),
        ("--tool", "", "--tool is empty"),
        ("--agent", "\udcff", "--agent: Enter valid UTF-8"),
    ],
)
def test_a_bad_option_is_named(option, value, problem):
    with pytest.raises(CommandError, match=problem):
        exported(option, value)


def test_any_offset_is_understood():
    logged()
    assert exported("--since", "2020-01-01T00:00+23:00") == exported() != ""
