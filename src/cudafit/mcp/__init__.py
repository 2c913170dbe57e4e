"""The MCP server. Like `cli`, it calls `api`, and answers with the same JSON documents."""
