"""The fair arms that a training run is asked for: `fair_cda`, and each `[variants.NAME]` of faircda.toml."""

import difflib
import re
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from recsys.release.budget import Budget
from recsys.settings import FileOnly

MAX_VARIANTS = 4
_RESERVED = ("baseline", "fair_cda", "incumbent", "assigned")


class ArmSettings(Budget):
    """The budget of `fair_cda`, which each variant inherits."""

    baseline_only: bool = Field(default=False, description="train no fair arm; needs no items file")
    variants: Annotated[dict[str, dict[str, Any]], FileOnly] = Field(
        default_factory=dict,
        max_length=MAX_VARIANTS,
        description="further arms, each with a budget of its own",
    )

    def budgets(self) -> dict[str, Budget]:
        """For each arm but the baseline."""
        changes: dict[str, dict[str, Any]] = {"fair_cda": {}, **self.variants}
        return {} if self.baseline_only else {arm: self._budget(arm, one) for arm, one in changes.items()}

    @model_validator(mode="after")
    def _variants_are_budgets(self) -> Self:
        for name, changes in self.variants.items():
            # The name goes into file names, metric labels and lists with commas.
            if name in _RESERVED or not re.fullmatch("[a-z0-9][a-z0-9_-]{0,31}", name):
                raise ValueError(
                    f"{name!r} cannot name a variant. Use up to 32 lower-case letters, digits, _ and -, "
                    f"and none of {', '.join(_RESERVED)}"
                )
            self._budget(name, changes)
        return self

    def _budget(self, arm: str, changes: dict[str, Any]) -> Budget:
        fields = list(Budget.model_fields)
        changes = {key.replace("-", "_"): value for key, value in changes.items()}
        for key in changes:
            if key not in fields:
                close = difflib.get_close_matches(key, fields, n=1)
                remedy = f"The closest option is {close[0]!r}" if close else f"It may set {', '.join(fields)}"
                raise ValueError(f"[variants.{arm}] cannot set {key!r}. {remedy}")
        try:
            return Budget(**self.model_dump(include=set(fields)) | changes)
        except ValidationError as error:
            first = error.errors()[0]
            place = f"{first['loc'][0]} is {first['input']!r}: " if first["loc"] else ""
            raise ValueError(f"[variants.{arm}]: {place}{first['msg'].lower()}") from None
