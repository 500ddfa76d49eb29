"""Records the images that a provider makes within its reply, each as a tool's call and result."""

import hashlib
import json

from pydantic_ai.messages import ModelResponse, NativeToolReturnPart
from pydantic_ai.native_tools import ImageGenerationTool
from pydantic_ai.profiles import ModelProfile

from axon_nb.core.draft import Draft
from axon_nb.core.turns import Entry, new_id
from axon_nb.llm import tool_calls
from axon_nb.llm.request import Request
from axon_nb.tools.base import IMAGE, ToolOutput


def can_draw(profile: ModelProfile) -> bool:
    """Return whether a model can make images."""
    natives = profile.get("supported_native_tools", ())
    return profile.get("supports_image_output", False) and ImageGenerationTool in natives


def record(response: ModelResponse, request: Request, draft: Draft) -> None:
    """Add a response's images to the draft. OpenAI also reports failed calls; Google gives only images."""
    reports = {
        part.tool_call_id: part.content
        for part in response.parts
        if isinstance(part, NativeToolReturnPart) and part.tool_name == ImageGenerationTool.kind
    }

    def add(report: object, output: ToolOutput) -> None:
        prompt = report.get("revised_prompt") if isinstance(report, dict) else None
        arguments = json.dumps({"prompt": prompt} if prompt else {}, ensure_ascii=False)
        data = {"name": IMAGE, "call_id": new_id()[:9], "native": True}
        draft.add(call := Entry("tool_call", arguments, draft.model or "", data))
        tool_calls.record(call, output, request, draft)

    for part in response.parts:
        if part.part_kind == "file" and (image := part.content).is_image:
            # Artifacts of one name are versions of each other, which two pictures need not be.
            name = f"image-{hashlib.sha256(image.data).hexdigest()[:6]}.{image.format}"
            output = ToolOutput(f"Made {name}.", [(name, image.media_type, image.data)], {"native": True})
            add(reports.pop(part.id or "", None), output)
    for report in reports.values():
        add(report, ToolOutput("The provider made no image.", data={"native": True, "error": True}))


def drew(draft: Draft) -> bool:
    """Return whether the model has made an image in this turn."""
    return any(entry.data.get("native") and entry.data.get("files") for entry in draft.entries)
