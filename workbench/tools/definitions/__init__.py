"""Skills, subagents and slash commands, which are Markdown files with front matter."""
