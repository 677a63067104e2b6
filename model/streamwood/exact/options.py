"""The choices that only exact trees have. Nothing heavy is imported here: `--help` reads this."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from streamwood.errors import SettingsError
from streamwood.settings import ModelSettings

LARGEST_COUNT = 2**31 - 1


class FitOptions(msgspec.Struct, frozen=True, kw_only=True):
    """`trees`, `max_depth`, `max_features` and `seed` serve streams too, so they are model settings."""

    single_tree: Annotated[bool, Meta(description="Grow one plain tree, on all rows and features.")] = False
    criterion: Annotated[
        Literal["gini", "entropy", "variance", "std"] | None,
        Meta(description="What splits reduce: gini or entropy for classes, variance or std for numbers."),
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
        Annotated[float, Meta(ge=0, le=1e300)] | Literal["auto"],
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
            if name in ModelSettings.__struct_fields__:
                raise SettingsError(f"{name} is a setting of the model, not an option of fit. Give it to Forest().")
            nearest = difflib.get_close_matches(name, cls.__struct_fields__, n=1)
            remedy = (
                f"Did you mean {nearest[0]!r}?" if nearest else "The options are listed in docs/commands.md, under fit."
            )
            raise SettingsError(f"Fitting has no option {name!r}. {remedy}")
        checked = {}
        for name, value in given.items():
            try:
                checked[name] = msgspec.convert(value, cls.__annotations__[name])
            except msgspec.ValidationError as error:
                raise SettingsError(f"{name} is {value!r}. {str(error).replace('`', '')}. {cls.help(name)}") from None
        return cls(**checked)

    @classmethod
    def help(cls, name: str) -> str:
        return str(cls.__annotations__[name].__metadata__[-1].description)
