"""What the suite's scenarios ask a server to offer, under the names that they call."""

import asyncio
import base64
import io
import time
import wave

from mcp_types import (
    AudioContent,
    CreateMessageRequest,
    ElicitRequest,
    EmbeddedResource,
    ImageContent,
    ListRootsRequest,
    TextResourceContents,
)
from pydantic import BaseModel

from subactid_mcp import Dialog, Progress, ToolError, prompt, resource, tool

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
IMAGE = ImageContent(data=PIXEL, mime_type="image/png")
PAUSE = 0.05


class Name(BaseModel):
    name: str


class Color(BaseModel):
    color: str


class Confirmation(BaseModel):
    ok: bool


class Context(BaseModel):
    context: str


def embedded(uri, text, mime_type="text/plain"):
    return EmbeddedResource(resource=TextResourceContents(uri=uri, text=text, mime_type=mime_type))


def sampling(text):
    message = {"role": "user", "content": {"type": "text", "text": text}}
    return CreateMessageRequest(params={"messages": [message], "max_tokens": 100})


def one_request_of_each_kind():
    form = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    return {
        "user_name": ElicitRequest(params={"message": "Your name?", "requested_schema": form}),
        "greeting": sampling("Write a greeting."),
        "client_roots": ListRootsRequest(),
    }


@tool
def test_simple_text() -> str:
    """Return text."""
    return "This is a simple text response for testing."


@tool
def test_image_content() -> ImageContent:
    """Return an image."""
    return IMAGE


@tool
def test_audio_content() -> AudioContent:
    """Return a moment of silence."""
    sound = io.BytesIO()
    with wave.open(sound, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(16))
    return AudioContent(data=base64.b64encode(sound.getvalue()).decode(), mime_type="audio/wav")


@tool
def test_embedded_resource() -> EmbeddedResource:
    """Return an embedded resource."""
    return embedded("test://embedded-resource", "This is an embedded resource content.")


@tool
def test_multiple_content_types() -> list[str | ImageContent | EmbeddedResource]:
    """Return text, an image and a resource."""
    data = embedded("test://mixed-content-resource", '{"value":123}', "application/json")
    return ["Three kinds of content:", IMAGE, data]


@tool
def test_error_handling() -> str:
    """Fail."""
    raise ToolError("This tool always fails.")


@tool
def test_tool_with_progress(progress: Progress) -> str:
    """Report progress from a sync tool."""
    for done in (0, 50, 100):
        progress.report(done, 100)
        time.sleep(PAUSE)
    return "Done."


@tool
async def test_tool_with_logging(progress: Progress) -> str:
    """Log from an async tool."""
    for step in ("execution started", "processing data", "execution completed"):
        progress.log(f"Tool {step}")
        await asyncio.sleep(PAUSE)
    return "Done."


@tool
def test_logging_tool(progress: Progress) -> str:
    """Log, which a client that named no level must not see."""
    progress.log("Only for those who ask.", "error")
    return "Done."


@tool(name="test_streaming_elicitation")
@tool(name="test_input_required_result_elicitation")
def greet(dialog: Dialog) -> str:
    """Ask for a name."""
    answer = dialog.ask("What is your name?", Name, key="user_name")
    return f"Hello, {answer.name}!" if answer else "Declined."


@tool(name="test_missing_capability")
@tool(name="test_input_required_result_sampling")
def ask_the_model(dialog: Dialog) -> str:
    """Ask the client's model a question."""
    answers = dialog.request(capital_question=sampling("What is the capital of France?"))
    return answers["capital_question"].content.text


@tool
def test_input_required_result_list_roots(dialog: Dialog) -> list[str]:
    """Ask for the client's roots."""
    answers = dialog.request(client_roots=ListRootsRequest())
    return [str(root.uri) for root in answers["client_roots"].roots]


@tool(name="test_input_required_result_tampered_state")
@tool(name="test_input_required_result_request_state")
def confirm(dialog: Dialog) -> str:
    """Ask for a confirmation. A state that was tampered with never gets this far."""
    answer = dialog.ask("Please confirm", Confirmation, key="confirm")
    return f"state-ok: {answer}"


@tool
def test_input_required_result_multiple_inputs(dialog: Dialog) -> list[str]:
    """Ask three things in one round."""
    return sorted(dialog.request(**one_request_of_each_kind()))


@tool
def test_input_required_result_multi_round(dialog: Dialog) -> str:
    """Ask two things, one after the other."""
    name = dialog.ask("What is your name?", Name, key="step1")
    color = dialog.ask("What is your favorite color?", Color, key="step2")
    return f"{name.name} likes {color.color}." if name and color else "Declined."


@tool
def test_input_required_result_capabilities(dialog: Dialog) -> list[str]:
    """Ask only for what the client can give."""
    possible = {
        key: request
        for key, request in one_request_of_each_kind().items()
        if request.method.split("/")[0] in dialog.capabilities
    }
    return sorted(dialog.request(**possible))


@resource("test://static-text", mime_type="text/plain")
def static_text() -> str:
    """Some text."""
    return "This is the content of the static text resource."


@resource("test://static-binary", mime_type="image/png")
def static_binary() -> bytes:
    """An image."""
    return base64.b64decode(PIXEL)


@resource("test://template/{id}/data", mime_type="application/json")
def data_by_id(id: str) -> dict[str, str]:
    """Data that depends on the URI."""
    return {"id": id, "data": f"Data for ID: {id}"}


@prompt
def test_simple_prompt() -> str:
    """A prompt with no arguments."""
    return "This is a simple prompt for testing."


def words(value: str):
    return [word for word in ("paris", "park", "test") if word.startswith(value)]


@prompt(complete={"arg1": words})
def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
    """A prompt with two arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@prompt
def test_prompt_with_embedded_resource(resourceUri: str):
    """A prompt that embeds a resource."""
    return [embedded(resourceUri, "Embedded text."), "Summarise this resource."]


@prompt
def test_prompt_with_image():
    """A prompt that shows an image."""
    return [IMAGE, "Describe this image."]


@prompt
def test_input_required_result_prompt(dialog: Dialog) -> str:
    """A prompt that asks for its context."""
    answer = dialog.ask("Which context?", Context, key="user_context")
    return f"Use this context: {answer.context}" if answer else "Use no context."
