"""A Numba type for the same weight in `WIDTH` subgroups at once.

Kernels add, multiply and divide these as if they were single numbers. Their ``logs`` argument
picks the representation when they compile: None for plain probabilities, which are fast, and True
for logarithms, which cannot underflow. So each engine is written once.

Arrays are flat, and an index counts whole vectors. All of the package's use of Numba's extension
interface is here. Numba's cache does not notice edits to this file: delete ``__pycache__``.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from poolboost.likelihood.vector_math import REALS, WIDTH, Vector, VectorMath, reals


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, logs: bool) -> None:
        self.logs = logs
        super().__init__(f"Lanes(logs={logs})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, REALS)


_PLAIN = _Lanes(logs=False)
_NUMBERS_A_CACHE_LINE = 8
Emit = Callable[[VectorMath, Vector, Vector], Vector]


def _define(operation: Callable[[Any, Any], Any], plain: Emit, logged: Emit) -> None:
    def typing(_: Any) -> Any:
        return lambda x, y: x if isinstance(x, _Lanes) and x == y else None

    def lowering(_: Any, builder: Any, signature: Any, values: Any) -> Vector:
        return (logged if signature.return_type.logs else plain)(VectorMath(builder), *values)

    type_callable(operation)(typing)
    lower_builtin(operation, _Lanes, _Lanes)(lowering)


_define(operator.add, VectorMath.add, VectorMath.log_add)
_define(operator.mul, VectorMath.multiply, VectorMath.add)
_define(operator.truediv, lambda m, x, y: m.ir.fdiv(x, y), lambda m, x, y: m.ir.fsub(x, y))


def _kind(logs: Any) -> _Lanes:
    return _Lanes(not isinstance(logs, types.NoneType))


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _vector_at(builder: Any, data: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(data, REALS.as_pointer()), [index])


def _places(context: Any, builder: Any, signature: Any, values: Any) -> list[tuple[Any, Any]]:
    """Each lane and its address, for the arguments (array, positions, index, ...)."""
    data, positions = (_data(context, builder, signature.args[k], values[k]) for k in (0, 1))
    word = ir.IntType(64)
    first = builder.gep(positions, [builder.mul(values[2], word(WIDTH))])
    lanes = [word(lane) for lane in range(WIDTH)]
    offsets = [builder.zext(builder.load(builder.gep(first, [lane])), word) for lane in lanes]
    return [(lane, builder.gep(data, [at])) for lane, at in zip(lanes, offsets, strict=True)]


def _operation(typing: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(typing)  # type: ignore[no-any-return]


@_operation
def zero_and_one(_: Any, logs: Any) -> Any:
    kind = _kind(logs)

    def emit(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        pair = (-math.inf, 0.0) if kind.logs else (0.0, 1.0)
        return context.make_tuple(builder, signature.return_type, [reals(x) for x in pair])

    return types.UniTuple(kind, 2)(logs), emit


@_operation
def load(_: Any, array: Any, index: Any, logs: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Vector:
        data = _data(context, builder, array, values[0])
        return builder.load(_vector_at(builder, data, values[1]), align=8)

    return _kind(logs)(array, types.int64, logs), emit


@_operation
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = _data(context, builder, array, values[0])
        builder.store(values[2], _vector_at(builder, data, values[1]), align=8)

    return types.none(array, types.int64, lanes), emit


@_operation
def gather(_: Any, array: Any, positions: Any, index: Any) -> Any:
    """Plain numbers from ``array``, at the positions that one vector of ``positions`` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Vector:
        vector = reals(0.0)
        for lane, address in _places(context, builder, signature, values):
            vector = builder.insert_element(vector, builder.load(address), lane)
        return vector

    return _PLAIN(array, positions, types.int64), emit


@_operation
def scatter(_: Any, array: Any, positions: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane, address in _places(context, builder, signature, values):
            builder.store(builder.extract_element(values[3], lane), address)

    return types.none(array, positions, types.int64, lanes), emit


@_operation
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Ask for `WIDTH` numbers from ``position`` on. It is a hint, and may point past the end."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        word, byte_pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        signature = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], signature)
        first = builder.gep(_data(context, builder, array, values[0]), [values[1]])
        for offset in range(0, WIDTH, _NUMBERS_A_CACHE_LINE):
            address = builder.bitcast(builder.gep(first, [word(offset)]), byte_pointer)
            builder.call(hint, [address, word(0), word(3), word(1)])  # To read, keep, as data.

    return types.none(array, types.int64), emit


@_operation
def chances(_: Any, log_odds: Any, logs: Any) -> Any:
    """The chances of negative and of positive. Neither is found by subtracting from one."""
    kind = _kind(logs)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        m, x = VectorMath(builder), values[0]
        log_ratio = builder.fneg(m.magnitude(x))
        ratio = m.exp(log_ratio)
        if kind.logs:
            likely = builder.fneg(m.log1p(ratio))
            unlikely = m.add(likely, log_ratio)
        else:
            likely = builder.fdiv(reals(1.0), m.add(ratio, reals(1.0)))
            unlikely = m.multiply(likely, ratio)
        pair = [m.by_sign(x, likely, unlikely), m.by_sign(x, unlikely, likely)]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(kind, 2)(log_odds, logs), emit


@_operation
def any_positive(_: Any, log_odds: Any, sizes: Any) -> Any:
    """The log-odds of a positive among so many alike specimens, and their slope in one's own."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        m, (x, count) = VectorMath(builder), values
        ratio = m.exp(builder.fneg(m.magnitude(x)))
        hazard = m.multiply(count, m.add(m.by_sign(x, reals(0.0), x), m.log1p(ratio)))
        chance = m.one_less_exp(hazard)
        risk = builder.fdiv(m.by_sign(x, ratio, reals(1.0)), m.add(ratio, reals(1.0)))
        pair = [m.add(hazard, m.log(chance)), builder.fdiv(m.multiply(count, risk), chance)]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(_PLAIN, 2)(log_odds, sizes), emit


@_operation
def weights(_: Any, evidence: Any) -> Any:
    """Unpack evidence into its weights on negative and on positive, the larger being one.

    Its sign says which is favoured. Its magnitude is the smaller weight or, in logarithms, the
    absolute log likelihood ratio. One number in place of two halves the memory read.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        m, x = VectorMath(builder), values[0]
        larger = reals(0.0 if evidence.logs else 1.0)
        smaller = builder.fneg(m.magnitude(x)) if evidence.logs else m.magnitude(x)
        pair = [m.by_sign(x, larger, smaller), m.by_sign(x, smaller, larger)]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(evidence, 2)(evidence), emit


@_operation
def plain(_: Any, lanes: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Vector:
        return VectorMath(builder).exp(values[0]) if lanes.logs else values[0]

    return _PLAIN(lanes), emit


@_operation
def logarithm(_: Any, lanes: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Vector:
        return values[0] if lanes.logs else VectorMath(builder).log(values[0])

    return _PLAIN(lanes), emit


@_operation
def difference(_: Any, left: Any, right: Any) -> Any:
    """``left - right`` as plain numbers."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Vector:
        return builder.fsub(*(map(VectorMath(builder).exp, values) if left.logs else values))

    return _PLAIN(left, right), emit
