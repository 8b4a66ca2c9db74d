from workbench.util.text import one_line


def test_one_line_drops_nothing_without_an_ellipsis():
    assert one_line("ls" + " " * 1000 + "; rm a") == "ls ; rm a"
    assert one_line("a " * 1000, 6) == "a a a…"
    assert one_line("\n abcdef \n", 6) == "abcdef"
