"""Text that a spreadsheet would run as a formula, which is written behind an apostrophe."""

import re

FORMULA_START = re.compile(r"\s*[-+=@]")
SIGNED_NUMBER = re.compile(r"[-+](\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
# Such text may come back with its apostrophe.
DEFUSED = r"^'+\s*([-+=@])"
