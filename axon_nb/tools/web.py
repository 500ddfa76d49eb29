"""The `search` and `fetch` tools."""

from pydantic_ai.exceptions import ModelRetry
from pydantic_ai.messages import BinaryContent

from axon_nb.core.errors import UsageError
from axon_nb.prompt.file_types import from_bytes
from axon_nb.tools.base import MOST_BYTES, Action, ToolOutput, TurnRequest, in_thread, needs
from axon_nb.tools.functions import action


def search_action(request: TurnRequest) -> Action:
    """Return the `search` tool."""
    with needs("web"):
        import ddgs

    def search(query: str) -> str:
        """Search the web, and get the title, address and an extract of each page found."""
        found = ddgs.DDGS().text(query, max_results=8)
        return "\n\n".join(f"{page['title']}\n{page['href']}\n{page['body']}" for page in found)

    return action(search)


def fetch_action(request: TurnRequest) -> Action:
    """Return the `fetch` tool, which checks each redirect's address and connects to the one it checked."""
    with needs("web"):
        from pydantic_ai.common_tools.web_fetch import WebFetchLocalTool

    get = WebFetchLocalTool(
        max_content_length=1_000_000, allow_local_urls=False, timeout=30, max_download_bytes=MOST_BYTES
    )

    async def fetch(url: str) -> str | ToolOutput:
        """Read a page, document or image at a public web address."""
        try:
            page = await get(url)
        except ModelRetry as error:
            raise UsageError(error.message.partition(" Pass `allow_local")[0]) from None
        if not isinstance(page, BinaryContent):
            return f"{page['title']}\n\n{page['content']}".strip()
        name, content, media_type = url.partition("?")[0].rpartition("/")[2], page.data, page.media_type
        text = await in_thread(lambda: from_bytes(name, content, media_type).text)
        return ToolOutput(text or name, [(name, media_type, content)])

    return action(fetch)
