"""Keeping the machine code that numba made for a loop, and calling it without importing numba.

The call follows numba's own convention, `status = loop(&result, &exception, *arguments)`, in which an array is the
fields of `_array_type`. The cache is keyed by numba's build, and tests/test_compiled.py compares the two ways to call.
"""

import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
import pickle
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

_SCALARS: dict[type, Any] = {
    bool: ctypes.c_bool,
    np.bool_: ctypes.c_bool,
    int: ctypes.c_int64,
    np.int64: ctypes.c_int64,
}
_SCALARS |= {float: ctypes.c_double, np.float64: ctypes.c_double}
_RETURNED = (0, -2)
"""The statuses of a loop that has returned something, and None."""
_LINKED = itertools.count()


class _Code(NamedTuple):
    object_file: bytes
    symbol: str
    results: list[tuple[str, int]]
    """Each one's type of number, and its dimensions: 0 for a plain number."""
    is_tuple: bool


def signature_of(arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """What numba would specialise a loop on. None unless all arguments are arrays and numbers."""
    kinds: list[Any] = []
    for each in arguments:
        if type(each) is np.ndarray and each.dtype.kind in "biuf":
            flags = each.flags
            kinds.append((each.dtype.str, each.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable))
        elif type(each) in _SCALARS:
            kinds.append(_SCALARS[type(each)].__name__)
        else:
            return None
    return tuple(kinds)


def load_or_compile(
    loop: Callable[..., Any], arguments: tuple[Any, ...], dispatcher: Callable[[], Any]
) -> Callable[..., Any] | None:
    """The loop for arguments like these, or None if it needs numba. Its own errors become `RuntimeError`."""
    file = _cache_file(loop, arguments)
    try:
        code = pickle.loads(file.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        code = _compile(dispatcher(), arguments)
        with contextlib.suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            (unfinished := file.with_suffix(f".{os.getpid()}")).write_bytes(pickle.dumps(code))
            unfinished.replace(file)
    try:
        return code and _LinkedLoop(code)
    except (RuntimeError, ImportError, KeyError):  # it needs more of numba than `_helpers`
        return None


def _sources(loop: Callable[..., Any]) -> set[str]:
    """The files that define a loop and the loops that it calls."""
    named = (loop.__globals__.get(name, ()) for name in loop.__code__.co_names if name != loop.__name__)
    called = (each.__wrapped__ for each in named if hasattr(each, "__wrapped__"))
    return {loop.__code__.co_filename}.union(*map(_sources, called))


def _cache_file(loop: Callable[..., Any], arguments: tuple[Any, ...]) -> Path:
    """Beside the bytecode, as with numba's own cache, or in the user's cache if the package is read-only."""
    from llvmlite import binding as llvm

    machine = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    digest = hashlib.sha256(repr((signature_of(arguments), machine)).encode())
    for source in (_numba_folder() / "_version.py", Path(__file__), *map(Path, sorted(_sources(loop)))):
        digest.update(source.read_bytes())
    file = Path(loop.__code__.co_filename).with_name("__pycache__") / f"{loop.__name__}.{digest.hexdigest()[:16]}.loop"
    if file.exists() or os.access(file.parents[1], os.W_OK):
        return file
    from platformdirs import user_cache_path

    return user_cache_path("densedet") / file.name


def _compile(dispatcher: Any, arguments: tuple[Any, ...]) -> _Code | None:
    import numba
    from llvmlite import binding as llvm

    types = tuple(map(numba.typeof, arguments))
    dispatcher.compile(types)
    result = dispatcher.overloads[types]
    returned = result.signature.return_type
    is_tuple = type(returned) in (numba.types.Tuple, numba.types.UniTuple)
    parts = list(returned) if is_tuple else [] if returned == numba.types.none else [returned]
    if not all(isinstance(part, numba.types.Array | numba.types.Number | numba.types.Boolean) for part in parts):
        return None

    module, symbol, machine = llvm.parse_assembly(result.library.get_llvm_str()), result.fndesc.mangled_name, _machine()
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol and not value.name.startswith("llvm."):
            value.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()  # drops the wrappers for Python, which need the rest of numba
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    results = [(str(part.dtype), part.ndim) if hasattr(part, "ndim") else (str(part), 0) for part in parts]
    return _Code(machine.emit_object(module), symbol, results, is_tuple)


class _LinkedLoop:
    def __init__(self, code: _Code) -> None:
        from llvmlite import binding as llvm

        library = llvm.JITLibraryBuilder().add_object_img(code.object_file).add_current_process()
        for name, address in _helpers().items():
            library.import_symbol(name, address)
        self._library = library.export_symbol(code.symbol).link(_linker(), f"loop {next(_LINKED)}")
        self._function = ctypes.CFUNCTYPE(ctypes.c_int32)(self._library[code.symbol])
        self._release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_helpers()["NRT_MemInfo_release"])
        self._code = code
        fields = [_array_type(ndim) if ndim else np.ctypeslib.as_ctypes_type(kind) for kind, ndim in code.results]
        self._result_type = _structure({str(place): each for place, each in enumerate(fields or [ctypes.c_void_p])})

    def __call__(self, *arguments: Any) -> Any:
        result, exception = self._result_type(), ctypes.c_void_p()
        flat: list[Any] = []
        for each in arguments:
            if type(each) is np.ndarray:
                fields = (0, 0, each.size, each.itemsize, each.ctypes.data, *each.shape, *each.strides)
                flat.extend(map(ctypes.c_ssize_t, fields))
            else:
                flat.append(_SCALARS[type(each)](each))
        if self._function(ctypes.byref(result), ctypes.byref(exception), *flat) not in _RETURNED:
            raise RuntimeError(f"{self._code.symbol} has raised")
        parts = [
            self._taken(getattr(result, str(place)), kind) if ndim else getattr(result, str(place))
            for place, (kind, ndim) in enumerate(self._code.results)
        ]
        return tuple(parts) if self._code.is_tuple else next(iter(parts), None)

    def _taken(self, array: Any, kind: str) -> np.ndarray:
        """A copy of an array that the loop has returned, whose memory is then given back."""
        layout = {"shape": tuple(array.shape), "strides": tuple(array.strides), "typestr": np.dtype(kind).str}
        copy = np.array(SimpleNamespace(__array_interface__=layout | {"data": (array.data, True), "version": 3}))
        if array.memory:
            self._release(array.memory)
        return copy


def _array_type(dimensions: int) -> type[ctypes.Structure]:
    pointer, size = ctypes.c_void_p, ctypes.c_ssize_t
    head = {"memory": pointer, "parent": pointer, "size": size, "item_size": size, "data": pointer}
    return _structure(head | {"shape": size * dimensions, "strides": size * dimensions})


def _structure(fields: dict[str, Any]) -> type[ctypes.Structure]:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


def _machine() -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=3, jit=True)


@functools.cache
def _linker() -> Any:
    from llvmlite import binding as llvm

    return llvm.create_lljit_compiler(_machine(), suppress_errors=True)


def _numba_folder() -> Path:
    spec = find_spec("numba")
    assert spec is not None
    return Path(str(spec.origin)).parent


@functools.cache
def _helpers() -> dict[str, int]:
    """The addresses of the C functions that numba's code calls. Their two extensions load without the package."""
    addresses: dict[str, int] = {}
    for prefix, name in (("NRT_", "numba.core.runtime._nrt_python"), ("numba_", "numba._helperlib")):
        if not (extension := sys.modules.get(name)):
            if not (spec := PathFinder.find_spec(name, [str(_numba_folder().joinpath(*name.split(".")[1:-1]))])):
                raise ImportError(name)
            extension = module_from_spec(spec)
            sys.modules.pop(name, None)  # so that a later import of numba goes as usual
        addresses |= {prefix + function: address for function, address in extension.c_helpers.items()}
    return addresses
