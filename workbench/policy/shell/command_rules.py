"""Matches `Bash(...)` rules against a command. Deny and ask rules see through more than allow rules do."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

from workbench.core.rules import Access
from workbench.policy.path_access import PathPolicy
from workbench.policy.rule_matching import RuleMatcher
from workbench.policy.shell.git_arguments import subcommand_position
from workbench.policy.shell.parser import SimpleCommand, Span
from workbench.policy.shell.words import Word
from workbench.policy.shell.wrappers import possible_program_positions
from workbench.util.path_names import program_name

_OPERATOR = re.compile("[|&;<>]+")


class CommandRules:
    """The rules that bind the commands of one tool."""

    def __init__(self, policy: PathPolicy, tool: str) -> None:
        self._allow = list(policy.rules("allow", tool, Access.RUN))
        self._ask = list(policy.rules("ask", tool, Access.RUN))
        self._deny = list(policy.rules("deny", tool, Access.RUN))

    def find_allow_rule(self, words: Sequence[Word], unwrapped_words: Sequence[Word]) -> RuleMatcher | None:
        """Returns a rule that allows a command, with or without wrappers such as `timeout 5`."""
        return _first_match(self._allow, _texts_of([words, unwrapped_words]))

    def find_restricting_rule(self, words: Sequence[Word]) -> RuleMatcher | None:
        """Returns a deny rule, or else an ask rule, that matches a command or one that it runs."""
        variants = [words]
        for position in possible_program_positions(words):
            name = program_name(words[position].value)
            for program in {os.path.basename(words[position].value), name, f"{name}.exe"}:
                variants.append([Word(program, program), *words[position + 1 :]])
        variants += [_without_git_options(variant) for variant in variants]
        variants += [words[position:] for position in possible_program_positions(words)]
        return _first_match([*self._deny, *self._ask], _texts_of(variants))

    def find_rules_across(
        self, text: str, commands: Sequence[SimpleCommand]
    ) -> Iterator[tuple[RuleMatcher, Span]]:
        """Yields the deny and ask rules that span a pipe or a redirect, as `Bash(curl * | sh)` does."""
        for matcher in (*self._deny, *self._ask):
            if not _OPERATOR.search(matcher.rule.text):
                continue
            for first, last in combinations_with_replacement(commands, 2):
                stretch = text[first.start : last.end]
                if matcher.matches(stretch) or matcher.matches(_with_spaced_operators(stretch)):
                    yield matcher, (first.start, last.end)


def _texts_of(variants: Sequence[Sequence[Word]]) -> set[str]:
    """Returns each variant as it is written, and with only the quotes that it needs."""
    texts = set()
    for words in variants:
        texts.add(" ".join(word.raw for word in words))
        texts.add(shlex.join(word.value for word in words))
    return texts


def _first_match(matchers: Sequence[RuleMatcher], texts: set[str]) -> RuleMatcher | None:
    for matcher in matchers:
        if any(matcher.matches(text) for text in texts):
            return matcher
    return None


def _with_spaced_operators(text: str) -> str:
    """Turns `a|b` into `a | b`."""
    return " ".join(_OPERATOR.sub(r" \g<0> ", text).split())


def _without_git_options(words: Sequence[Word]) -> Sequence[Word]:
    """Turns `git -C sub push` into `git push`."""
    if not words or words[0].value != "git":
        return words
    position = subcommand_position([word.value for word in words])
    return [words[0], *words[position:]]
