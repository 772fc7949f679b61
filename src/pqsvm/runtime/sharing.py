"""Loops inside compiled code that idle threads can help with.

A thread posts a loop on its *board*, cut into parts, and works through them. Any thread that is in
`assist` takes parts too. The parts depend on the size of the loop alone, so the result is the same
to the last bit whoever runs them, and the owner never waits for a thread that has not begun.
"""

import ctypes
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from pqsvm.runtime.compiled import entry, inlined, inner, lowered
from pqsvm.runtime.threads import Workers

Item = TypeVar("Item")

# The slots of a board. It fills two cache lines, so that neighbouring boards do not contend.
UNCLAIMED, FINISHED, FUNCTION, ARGUMENTS, LENGTH, PARTS, IS_CLOSED = range(7)
BOARD_SIZE = 16
MOST_PARTS = 32
PART_WORK = 12_000  # nanoseconds; handing a part to another core takes several hundred
# A waiting thread offers its core to others every few microseconds. After about a millisecond
# without work, a helper sleeps for NAP seconds at a time, and takes only a glance between them.
POLLS_A_TURN, PATIENCE, GLANCE, NAP = 4096, 1_000_000, 40_000, 1e-4
WORTH_SHARING = 5e6  # nanoseconds of a whole task


def new_board() -> np.ndarray:
    return np.zeros(BOARD_SIZE, np.int64)


@inner
def part_count(work: float) -> int:
    """For a loop of about `work` nanoseconds: a power of two, which shares out evenly."""
    parts = 1
    while parts < MOST_PARTS and 2 * parts * PART_WORK <= work:
        parts *= 2
    return parts


@inlined
def span(first: int, end: int) -> range:
    """A part's indices. Unsigned ones spare each access a test, so that the loop vectorises."""
    return range(np.uint64(first), np.uint64(end))


def _slot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    board = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(board.data, [values[1]])


def _emit_read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load_atomic(_slot(context, builder, signature, values), "acquire", 8)


def _emit_exchange(operation: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slot = _slot(context, builder, signature, values)
        return builder.atomic_rmw(operation, slot, values[2], "acq_rel")

    return emit


@lowered(lambda board, slot: types.int64, _emit_read)
def _read(board: np.ndarray, slot: int) -> int:
    return board[slot]


@lowered(lambda board, slot, value: types.int64, _emit_exchange("xchg"))
def _publish(board: np.ndarray, slot: int, value: int) -> int:
    before, board[slot] = board[slot], value
    return before


@lowered(lambda board, slot, value: types.int64, _emit_exchange("add"))
def _add(board: np.ndarray, slot: int, value: int) -> int:
    return _publish(board, slot, board[slot] + value)


if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
binding.add_symbol("pqsvm_give_way", ctypes.cast(_give_way, ctypes.c_void_p).value)


def _emit_give_way(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    shape = ir.FunctionType(cgutils.int32_t, [])
    builder.call(cgutils.get_or_insert_function(builder.module, shape, "pqsvm_give_way"), [])
    return context.get_dummy_value()


@lowered(lambda: types.none, _emit_give_way)
def give_way() -> None:
    """Offer this core to another thread, so that waiting costs a busy machine little."""


def _part_type(context: Any) -> ir.FunctionType:
    return context.call_conv.get_function_type(types.none, [types.int64] * 4)


def _emit_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    function = builder.inttoptr(values[0], _part_type(context).as_pointer())
    context.call_conv.call_function(builder, function, types.none, [types.int64] * 4, values[1:])
    return context.get_dummy_value()


@lowered(lambda function, arguments, part, first, end: types.none, _emit_call)
def _call(function: int, arguments: int, part: int, first: int, end: int) -> None:
    raise RuntimeError("Only compiled code posts loops.")


@inner
def _take_parts(board: np.ndarray) -> bool:
    """Run parts until none is unclaimed. Returns whether there were any."""
    found = False
    while _read(board, UNCLAIMED) > 0:
        left = _add(board, UNCLAIMED, -1)
        if left <= 0:
            break
        # The owner leaves the board as it is until this part is finished.
        length, parts = board[LENGTH], board[PARTS]
        part, found = parts - left, True
        first, end = length * part // parts, length * (part + 1) // parts
        _call(board[FUNCTION], board[ARGUMENTS], part, first, end)
        _add(board, FINISHED, 1)
    return found


@inner
def _run(board: np.ndarray, length: int, parts: int, function: int, arguments: int) -> None:
    board[FUNCTION], board[ARGUMENTS], board[LENGTH], board[PARTS] = (
        function,
        arguments,
        length,
        parts,
    )
    board[FINISHED] = 0
    _publish(board, UNCLAIMED, parts)
    _take_parts(board)
    polls = 0
    while _read(board, FINISHED) < parts:
        polls += 1
        if polls % POLLS_A_TURN == 0:
            give_way()


def _call_compiled(context: Any, builder: Any, function: Any, kinds: Any, values: Any) -> None:
    kind = types.Dispatcher(function)
    signature = context.typing_context.resolve_function_type(kind, tuple(kinds), {})
    context.get_function(kind, signature)(builder, values)


def shared(body: Callable[..., None]) -> Callable[[np.ndarray, int, int, tuple[Any, ...]], None]:
    """Turn a compiled `body(part, first, end, *arguments)` into a loop that threads can share.

    The result is called as `loop(board, length, parts, arguments)`. A body must post no loop.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Helpers know only two addresses: of the arguments, and of a function that unpacks them.
        kinds, whole, module = signature.args[3], types.int64, builder.module
        unpacker = ir.Function(module, _part_type(context), module.get_unique_name(body.__name__))
        unpacker.linkage = "internal"
        inside = ir.IRBuilder(unpacker.append_basic_block())
        address, *span = context.call_conv.get_arguments(unpacker)
        packed = inside.load(inside.inttoptr(address, values[3].type.as_pointer()))
        unpacked = [*span, *cgutils.unpack_tuple(inside, packed)]
        _call_compiled(context, inside, body, [whole] * 3 + list(kinds), unpacked)
        context.call_conv.return_native_none(inside)

        zero, is_whole = values[2].type(0), builder.icmp_signed("==", values[2], values[2].type(1))
        with builder.if_else(is_whole, likely=True) as (alone, together):
            with alone:
                direct = [zero, zero, values[1], *cgutils.unpack_tuple(builder, values[3])]
                _call_compiled(context, builder, body, [whole] * 3 + list(kinds), direct)
            with together:
                places = unpacker, cgutils.alloca_once_value(builder, values[3])
                addresses = [builder.ptrtoint(place, zero.type) for place in places]
                posted = [signature.args[0]] + [whole] * 4
                _call_compiled(context, builder, _run, posted, [*values[:3], *addresses])
        return context.get_dummy_value()

    @lowered(lambda board, length, parts, arguments: types.none, emit)
    def loop(board: np.ndarray, length: int, parts: int, arguments: tuple[Any, ...]) -> None:
        for part in range(parts):
            body(part, length * part // parts, length * (part + 1) // parts, *arguments)

    return loop


@entry
def assist(boards: np.ndarray) -> bool:
    """Help until nothing has been posted for a while. Returns whether a board is still open."""
    idle, is_open = PATIENCE - GLANCE, True
    while is_open and idle < PATIENCE:
        is_open = False
        for k in range(len(boards)):
            is_open |= _read(boards[k], IS_CLOSED) == 0
            idle = 0 if _take_parts(boards[k]) else idle + 1
            if idle % POLLS_A_TURN == POLLS_A_TURN - 1:
                give_way()
    return is_open


def map_with_help(
    workers: Workers,
    task: Callable[[Item, np.ndarray], None],
    items: Sequence[Item],
    work: float,
    may_help: bool = True,
) -> None:
    """Run `task(item, board)` for each item. A thread that finds none left helps the others."""
    boards = np.zeros((len(items), BOARD_SIZE), np.int64)

    def run(k: int) -> None:
        if k < len(items):
            task(items[k], boards[k])
            boards[k, IS_CLOSED] = 1
        else:
            while not boards[:, IS_CLOSED].all() and assist(boards):
                workers.check()
                time.sleep(NAP)

    helpers = workers.count - 1 if may_help and work >= WORTH_SHARING * len(items) else 0
    workers.map(run, range(len(items) + helpers), work)
