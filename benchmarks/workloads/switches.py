"""Tasks that yield all the time, with updates that are each complete within one step."""

import asyncio


class Board:
    def __init__(self) -> None:
        self.moves = 0
        self.squares = [0] * 32


async def player(board: Board, turns: int) -> None:
    for turn in range(turns):
        board.moves += 1
        board.squares[turn % 32] += 1
        await asyncio.sleep(0)


async def undo(board: Board) -> None:
    moves = board.moves
    await asyncio.sleep(0)
    board.moves = moves - 1


async def main(scale: float) -> None:
    board = Board()
    await asyncio.gather(*(player(board, int(800 * scale)) for _ in range(80)))
    assert board.moves == sum(board.squares)
    await asyncio.gather(undo(board), player(board, 1))  # the one race
