"""Finds what a misspelt name was meant to be."""

import difflib
from collections.abc import Iterable


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Whatever its letter case. None if nothing is near enough to be worth saying."""
    folded, wanted = {each.casefold(): each for each in known}, name[:200].casefold()
    # Two letters swapped in a short word leave too little for difflib.
    swapped = [each for each in folded if sorted(each) == sorted(wanted)]
    close = difflib.get_close_matches(wanted, folded, n=1, cutoff=0.75) or swapped
    return folded[close[0]] if close else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """To follow the words that say what is wrong."""
    meant = nearest(name, known)
    return f" (did you mean {meant}?)" if meant else ""
