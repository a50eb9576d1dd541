"""A call's result as the text that a model reads."""

import json

from mcp.types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)


def result_text(result: CallToolResult) -> str:
    parts = [_block_text(block) for block in result.content]
    has_text = any(isinstance(block, TextContent) and block.text for block in result.content)
    if result.structured_content is not None and not has_text:  # a server that gives both says the same twice
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(filter(None, parts)) or "[The tool returned nothing.]"


def _block_text(block: ContentBlock) -> str:
    if isinstance(block, TextContent):
        return block.text
    if isinstance(block, ResourceLink):
        return f"[Link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
    if not isinstance(block, EmbeddedResource):
        return _left_out(block.type.capitalize(), block.mime_type, block.data)
    if isinstance(resource := block.resource, TextResourceContents):
        return f"[Resource {resource.uri}]\n{resource.text}"
    return _left_out(f"Resource {resource.uri}", resource.mime_type, resource.blob)


def _left_out(what: str, kind: str | None, base64: str) -> str:
    return f"[{what}, not shown: {kind or 'binary'}, {len(base64.rstrip('=')) * 3 // 4:,} bytes]"
