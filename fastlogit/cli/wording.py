"""Puts the library's messages in the command line's terms: options, in place of keywords."""

import re

# Whole phrases only, since messages also hold the names and cells of users' files.
_PHRASES = {
    r"^The '(\w+)' parameter of \w+ must": lambda found: f"{_option(found[1])} must",
    r"^(class_weight|eta0|bits|max_memory|alpha) (?=must|names)": lambda found: (
        f"{_option(found[1])} "
    ),
    r"^Give either (C|alpha), or cv": lambda found: f"Give either {_option(found[1])}, or --cv",
    r"^You must set either 'alpha' or 'C'": "Give either --alpha or -C",
    r"^increasing and decreasing": "--increasing and --decreasing",
    r"^robust, cluster, weights and lr_tests": "--robust, --cluster, --weights and --lr-tests",
    r"^offset and trials": "--offset and --trials",
    r"\(firth=True, or --penalty firth\)": "(--penalty firth)",
    r"with C=inf": "with --penalty none",
    r"with a (finite|given) C\b": r"with a \1 -C",
    r"Lower C,": "Lower -C,",
    r"\(max_iter=(\d+)\)": r"(--max-iter \1)",
    r"Raise max_iter, or set tol=None": "Raise --max-iter",
    r"iterations, max_iter": "iterations, --max-iter",
    r"The max_iter was reached which means the coef_": "At --max-iter, the fit",
    r"weights='sampling'": "--weights sampling",
}


def _option(name: str) -> str:
    return {"C": "-C", "random_state": "--seed"}.get(name, "--" + name.replace("_", "-"))


def with_options(message: str) -> str:
    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)  # type: ignore[call-overload]
    return message
