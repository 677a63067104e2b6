"""A forest's trees, each with a value for every node and output."""

from collections.abc import Sequence
from typing import overload

from streamwood.trees.layout import Tree
from streamwood.trees.sparse import AnyTree, dense


class DenseTrees(Sequence[Tree]):
    """A sparse tree is filled in only when it is asked for, since all of them at once might not fit in memory."""

    def __init__(self, trees: list[AnyTree]) -> None:
        self._trees = trees

    def __len__(self) -> int:
        return len(self._trees)

    @overload
    def __getitem__(self, index: int) -> Tree: ...

    @overload
    def __getitem__(self, index: slice) -> "DenseTrees": ...

    def __getitem__(self, index: int | slice) -> "Tree | DenseTrees":
        return DenseTrees(self._trees[index]) if isinstance(index, slice) else dense(self._trees[index])
