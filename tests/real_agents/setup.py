"""Installs the real agents, and points each at the scripted model, with no account."""

import json
import subprocess

from tests.support.history import make_files

PACKAGES = {
    "claude": "@agentclientprotocol/claude-agent-acp@0.101.0",
    "codex": "@agentclientprotocol/codex-acp@2.13.0",
    "gemini": "@google/gemini-cli@0.72.0",
    "opencode": "opencode-ai@1.19.5",
    "qwen": "@qwen-code/qwen-code@0.24.4",
}
_KEY = "made-up"


def install(directory, names):
    directory.mkdir(parents=True, exist_ok=True)
    packages = [PACKAGES[name] for name in names]
    options = ["--prefix", str(directory), "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact"]
    subprocess.run(["npm", "install", *options, *packages], check=True)


def program_folders(directory):
    """opencode's own launcher needs the install script, which is not run."""
    modules = directory / "node_modules"
    return [
        modules / "opencode-linux-x64" / "bin",
        modules / "opencode-linux-arm64" / "bin",
        modules / ".bin",
    ]


def configure(name, home, url):
    """Writes the agent's settings into a home folder of its own, and returns its variables."""
    if name == "claude":
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": _KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
    if name == "codex":
        provider = f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
        make_files(home, {".codex/config.toml": f'model = "gpt-5.5"\nmodel_provider = "mock"\n{provider}'})
        return {}
    if name == "opencode":
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": _KEY},
            "models": {"mock": {}},
        }
        switches = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        config = json.dumps({"provider": {"mock": provider}, "model": "mock/mock"})
        return {"OPENCODE_CONFIG_CONTENT": config} | {
            f"OPENCODE_DISABLE_{switch}": "1" for switch in switches
        }
    kind = "gemini-api-key" if name == "gemini" else "openai"
    settings = {"security": {"auth": {"selectedType": kind}}, "privacy": {"usageStatisticsEnabled": False}}
    make_files(home, {f".{name}/settings.json": json.dumps(settings)})
    if name == "gemini":
        return {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": _KEY,
            "GEMINI_MODEL": "gemini-2.5-flash",
            "METADATA_SERVER_DETECTION": "none",
        }
    return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": _KEY, "OPENAI_MODEL": "mock"}
