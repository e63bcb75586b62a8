"""Teaches Numba the two types that kernels share with C: bare pointers and SIMD registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import NativeValue, intrinsic, models, overload, register_model, unbox


def _register_width() -> int:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 8 if "+avx512f" in features else 4 if "+avx2" in features else 2


WIDTH = _register_width()
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
I32 = ir.IntType(32)


class Pointer(types.CPointer):
    """An array's first element. Unlike a Numba array it has no negative indices to wrap."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"Pointer({dtype})"


register_model(Pointer)(models.PointerModel)


@unbox(Pointer)
def _unbox_pointer(kind: Pointer, array: Any, c: Any) -> NativeValue:
    pointer_type = c.context.get_value_type(kind)
    result = cgutils.alloca_once_value(c.builder, pointer_type(None))
    with c.builder.if_then(c.builder.icmp_unsigned("!=", array, c.pyapi.borrow_none())):
        # PyArray_DATA: NumPy's ABI puts the data pointer straight after the object header.
        field = cgutils.pointer_add(c.builder, array, object.__basicsize__, result.type)
        c.builder.store(c.builder.load(field), result)
    return NativeValue(c.builder.load(result))


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, VECTOR)


def broadcast(builder: Any, scalar: Any) -> Any:
    """The LLVM vector with `scalar` in every lane."""
    vector = builder.insert_element(ir.VectorType(scalar.type, WIDTH)(None), scalar, I32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, WIDTH)(None))


def _define_arithmetic(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b = (v if v.type == VECTOR else broadcast(builder, v) for v in args)
            return getattr(builder, instruction)(a, b, flags=["contract"])

        return lanes(*(kind if kind == lanes else types.float64 for kind in (a, b))), emit

    def select(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: apply(a, b)) if lanes in (a, b) else None

    for function in operators:
        overload(function, jit_options={"forceinline": True})(select)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv, operator.itruediv)


@overload(operator.neg, jit_options={"forceinline": True})
def _negate(v):  # type: ignore[no-untyped-def]
    return (lambda v: -0.0 - v) if v == lanes else None
