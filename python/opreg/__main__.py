"""`python -m opreg` is the command `opreg`."""

from _opreg_command import main

main()
