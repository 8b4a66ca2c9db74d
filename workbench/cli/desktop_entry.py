"""`workbench --add-to-menu` and `--remove-from-menu`: manage the desktop's menu entry."""

from workbench.cli.output import print_out
from workbench.system.desktop.xdg_menu import add_to_menu, remove_from_menu


def change_menu(change: str) -> int:
    if change == "add":
        print_out(f"Workbench is in your menu, and opens run bundles: {add_to_menu()}")
    elif remove_from_menu():
        print_out("Workbench is no longer in your menu. Your settings and runs are kept.")
    else:
        print_out("There was no menu entry of your own to remove.")
    return 0
