"""The command line.

``commands`` and ``options`` declare it, and import nothing heavy so that ``--help`` is quick. Each command then
imports the module that does its work. ``screen`` alone writes to the terminal.
"""
