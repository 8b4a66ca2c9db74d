from hypothesis import assume, given, settings
from hypothesis import strategies as st

from workbench.core.proposals import Choice
from workbench.core.tool import FileUnderEdit
from workbench.tools.builtin import Write
from workbench.workspace.file_change import FileChange
from workbench.workspace.files import digest
from workbench.workspace.text.diff import StepTracker, changed_spans
from workbench.workspace.text.encoding import detect_encoding

WORDS = {
    "utf-8": "é😀\u2028",
    "utf-16-le": "é😀",
    "utf-16-be": "日本",
    "utf-32-le": "é",
    "cp1252": "café",
    "cp932": "表示する",
    "gb18030": "中文注释",
}


@st.composite
def files(draw):
    """An encoding, a mark, the file's lines with their endings, and the text that a model writes instead."""
    encoding = draw(st.sampled_from(sorted(WORDS)))
    line = st.sampled_from(["a", "b", "\tc ", "x = 1", WORDS[encoding]])
    has_mark = encoding.startswith(("utf-16", "utf-32")) or (encoding == "utf-8" and draw(st.booleans()))
    old = draw(st.lists(line, max_size=14))
    new = [each for kept in old for each in draw(st.just([kept]) | st.lists(line | st.just(""), max_size=2))]
    ended = [each + draw(st.sampled_from(["\n", "\r\n", "\r"])) for each in old]
    if ended and draw(st.booleans()):
        ended[-1] = old[-1]
    return encoding, "\ufeff" * has_mark, ended, "\n".join(new) + draw(st.sampled_from(["", "\n"]))


@settings(max_examples=600)
@given(files(), st.data())
def test_any_subset_of_hunks_changes_exactly_those_hunks(file, data):
    encoding, mark, lines, content = file
    before = (mark + "".join(lines)).encode(encoding)
    after = (
        Write()
        .prepare(Write.params(file_path="f", content=content), FileUnderEdit("f", before, encoding))
        .data
    )
    assume(after != before)
    proposed = FileChange.propose("/f", "f", None, encoding, before, {"call": after})
    change = FileChange.stored(proposed.proposal, {digest(data): data for data in (before, after)})
    hunks = change.proposal.hunks

    assert after.decode(encoding).replace("\r\n", "\n").replace("\r", "\n") == mark + content
    assert change.result([Choice()] * len(hunks)) == after
    assert change.result([Choice(keep=False)] * len(hunks)) == before

    def spliced(kept):
        """The same result by other means: cutting the original's bytes at offsets."""
        result = before
        for hunk in reversed([hunk for hunk, keep in zip(hunks, kept, strict=True) if keep]):
            start, end = (
                len((mark + "".join(lines[:n])).encode(encoding)) for n in (hunk.old_start, hunk.old_end)
            )
            result = (
                result[:start]
                + "".join(change.new[hunk.new_start : hunk.new_end]).encode(encoding)
                + result[end:]
            )
        return result

    kept = data.draw(st.lists(st.booleans(), min_size=len(hunks), max_size=len(hunks)))
    assert change.result([Choice(keep=keep) for keep in kept]) == spliced(kept)
    assert spliced([True] * len(hunks)) == after


@settings(max_examples=200)
@given(st.binary(max_size=40), st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]))
def test_whatever_is_taken_for_text_gives_its_bytes_back(data, mark):
    encoding = detect_encoding(mark + data)
    assume(encoding)
    file = FileChange.propose("/f", "f", None, encoding, mark + data, {"call": mark + data}).file
    assert file.encode(file.lines) == mark + data


def applied(old, new, spans):
    result = list(old)
    for old_start, old_end, new_start, new_end in reversed(spans):
        result[old_start:old_end] = new[new_start:new_end]
    return result


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=5))
def test_each_hunk_names_the_steps_whose_lines_it_holds(steps):
    versions = [[f"old {number}" for number in range(12)]]
    for step, (start, removed, added) in enumerate(steps):
        versions.append(list(versions[-1]))
        versions[-1][start : start + removed] = [f"{step} {number}" for number in range(added)]
    tracker = StepTracker(versions[0])
    for version in versions[1:]:
        tracker.add(version)
    found = tracker.spans()

    assert applied(versions[0], versions[-1], [span for span, _ in found]) == versions[-1]
    for (old_start, old_end, new_start, new_end), by in found:
        assert {int(line[0]) for line in versions[-1][new_start:new_end]} <= by
        for line in versions[0][old_start:old_end]:
            assert next(step for step in range(len(steps)) if line not in versions[step + 1]) in by


def test_scattered_edits_in_a_repetitive_file_stay_small():
    old = [f"{number % 50}\n" for number in range(20_000)]
    new = ["changed\n" if number % 100 == 7 else line for number, line in enumerate(old)]
    assert changed_spans(old, new) == [(n, n + 1, n, n + 1) for n in range(7, 20_000, 100)]


def test_a_huge_diff_is_coarse_but_right():
    old = [f"{number}\n" for number in range(100_000)]
    for new in (old[::-1], [line if number % 3 else "x\n" for number, line in enumerate(old)]):
        spans = changed_spans(old, new)
        assert len(spans) <= 2000
        assert applied(old, new, spans) == new


@given(st.lists(st.tuples(st.integers(0, 2999), st.integers(0, 30), st.integers(0, 30)), max_size=20))
def test_a_long_file_is_diffed_no_worse_than_it_was_edited(edits):
    old = [f"{number}\n" if number % 3 else "\n" for number in range(3000)]
    new = list(old)
    for start, removed, added in edits:
        new[start : start + removed] = ["\n", "added\n"] * (added // 2)
    spans = changed_spans(old, new)
    assert applied(old, new, spans) == new
    assert sum(b - a + d - c for a, b, c, d in spans) <= sum(removed + added for _, removed, added in edits)
