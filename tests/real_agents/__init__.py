"""Runs real ACP agents against a scripted model. It is no part of the test suite; see docs/agents.md."""
