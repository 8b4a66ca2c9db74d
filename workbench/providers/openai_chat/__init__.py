"""The Chat Completions protocol, as OpenAI and the servers that copy it speak it."""
