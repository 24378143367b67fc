"""Runs pieces of code in one namespace, for the tool python.

Its argument says where imports may come from: "workspace" or "system".
Each line of input is {"code", "mark"}. The answer is whatever the code prints,
then the mark, then "+" if it succeeded or "-" if it raised.
"""

from __future__ import annotations

import ast
import contextlib
import importlib
import json
import linecache
import os
import site
import sys
import tempfile
import traceback
import types
import warnings

CELL = "<call "
MAX_FRAMES = 5


def set_up_charts() -> None:
    """Runs the sandbox's sitecustomize, which an isolated interpreter passes over."""
    path = os.path.join(os.environ["PYTHONPATH"], "sitecustomize.py")
    with open(path) as source:
        exec(compile(source.read(), path, "exec"), {"__name__": "charts"})
    warnings.filterwarnings("ignore", message=".*non-(GUI|interactive).*")


def add_packages() -> None:
    """Lets a venv fall back to its base interpreter's packages, and the base use the workspace's."""
    if sys.prefix == sys.base_prefix:
        site.addsitedir(site.getusersitepackages())
        return
    for folder in site.getsitepackages([sys.base_prefix, sys.base_exec_prefix]):
        if os.path.isdir(folder):
            site.addsitedir(folder)


def distrust_workspace() -> None:
    """Keeps libraries from taking their settings, which can hold code, from the workspace."""
    workspace = os.getcwd()
    os.environ["HOME"] = tempfile.gettempdir()
    os.chdir(tempfile.gettempdir())
    with contextlib.suppress(ImportError):
        importlib.import_module("matplotlib")  # on import it reads the working folder's matplotlibrc
    os.chdir(workspace)


def run(code: str, name: str, namespace: dict[str, object]) -> None:
    """Runs code, and prints the value of its last statement if that is an expression."""
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = compile(code, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, name, "exec", dont_inherit=True), namespace)
    if isinstance(last, ast.Expr):
        sys.displayhook(eval(compile(ast.Expression(last.value), name, "eval", dont_inherit=True), namespace))


def explain(error: BaseException) -> str:
    """Gives the last frames of the caller's own code, the frame that raised, and the error."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != "<string>"]
    kept = [frame for frame in frames[:-1] if frame.filename.startswith(CELL)] + frames[-1:]
    return "".join(traceback.format_list(kept[-MAX_FRAMES:]) + traceback.format_exception_only(type(error), error))


def serve(imports: str) -> None:
    # The code gets an empty input, and may close or redirect its output, without harm to the exchange.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    set_up_charts()
    if imports == "workspace":
        sys.path.insert(0, os.getcwd())
        add_packages()
    else:
        distrust_workspace()
    # As a real __main__, its functions and classes can be pickled.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.argv, pid = [""], os.getpid()

    for number, line in enumerate(requests, 1):
        request, verdict, report = json.loads(line), "+", ""
        importlib.invalidate_caches()  # a module may have been written or installed since the last call
        try:
            run(request["code"], f"{CELL}{number}>", vars(main))
        except BaseException as error:
            if not isinstance(error, SystemExit) or error.code not in (None, 0):
                verdict, report = "-", explain(error)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() != pid:
            os._exit(0)  # a forked child must not answer
        answers.write((report + request["mark"] + verdict).encode(errors="replace"))
        answers.flush()


serve(*sys.argv[1:])
