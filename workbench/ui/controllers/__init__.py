"""The window's only way to the engine: widgets call these controllers and get plain data back.

The panels are shown before the agent's code is loaded, so the controllers import most of it on first use.
By then `preload.py` has loaded it in a thread.
"""
