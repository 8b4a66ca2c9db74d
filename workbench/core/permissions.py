"""The `permissions` key of a settings file. Apart from the rules, which workers load without pydantic."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict
from pydantic.alias_generators import to_camel

from workbench.core.model import Frozen
from workbench.core.rules import VERDICTS, Rule, split_rule


def _checked(text: str) -> str:
    split_rule(text)
    return text.strip()


RuleText = Annotated[str, AfterValidator(_checked)]


class Permissions(Frozen):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="allow")

    allow: tuple[RuleText, ...] = ()
    ask: tuple[RuleText, ...] = ()
    deny: tuple[RuleText, ...] = ()
    additional_directories: tuple[str, ...] = ()
    default_mode: str = ""


def rules_of(permissions: Permissions, source: str, base: object) -> list[Rule]:
    return [
        Rule(verdict, text, source, str(base))
        for verdict in VERDICTS
        for text in getattr(permissions, verdict)
    ]
