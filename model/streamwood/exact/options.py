"""The choices that only exact trees have. Nothing heavy is imported here: `--help` reads this."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from streamwood.errors import SettingsError

LARGEST_COUNT = 2**31 - 1


class FitOptions(msgspec.Struct, frozen=True, kw_only=True):
    """`trees`, `max_depth`, `max_features` and `seed` serve streams too, so they are model settings."""

    single_tree: Annotated[bool, Meta(description="Grow one plain tree, on all rows and features.")] = False
    criterion: Annotated[
        Literal["gini", "entropy", "variance", "std"] | None,
        Meta(description="What a split reduces: gini (default) or entropy for classes, variance (default) or std."),
    ] = None
    min_samples_split: Annotated[
        int, Meta(ge=2, le=LARGEST_COUNT, description="Rows that a node needs before it may split.")
    ] = 2
    min_samples_leaf: Annotated[int, Meta(ge=1, le=LARGEST_COUNT, description="Rows that each leaf must keep.")] = 1
    max_leaf_nodes: Annotated[
        Annotated[int, Meta(ge=2, le=LARGEST_COUNT)] | None,
        Meta(description="Leaves in a tree; the best splits are made first."),
    ] = None
    min_impurity_decrease: Annotated[
        float, Meta(ge=0, description="What a split must take off the whole tree's impurity.")
    ] = 0.0
    ccp_alpha: Annotated[
        Annotated[float, Meta(ge=0)] | Literal["auto"],
        Meta(description="Cost-complexity pruning: the price of a leaf, or auto to choose it by validation."),
    ] = 0.0
    bootstrap: Annotated[bool, Meta(description="Draw each tree's rows with replacement.")] = True
    sample_size: Annotated[
        Annotated[int, Meta(ge=1, le=LARGEST_COUNT)] | Annotated[float, Meta(gt=0, le=1)],
        Meta(description="Rows drawn for each tree: a count, or a share up to 1.0."),
    ] = 1.0

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        for name in given.keys() - set(cls.__struct_fields__):
            nearest = difflib.get_close_matches(name, cls.__struct_fields__, n=1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else "The options are listed in docs/exact-trees.md."
            raise SettingsError(f"Fitting has no option {name!r}. {remedy}")
        try:
            return msgspec.convert(dict(given), cls, strict=False)
        except msgspec.ValidationError as error:
            raise SettingsError(str(error)) from None
